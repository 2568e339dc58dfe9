// What a vision tower takes: a rectangle of pixels, read as normalized floats.
#pragma once
#include <array>
#include <memory>
#include <vector>

#include "image/bitmap.h"

namespace plait::image {

// A byte becomes (byte * rescale - mean) / deviation.
struct Normalization {
  double rescale = 1.0 / 255;
  std::array<double, kChannels> mean = {0, 0, 0};
  std::array<double, kChannels> deviation = {1, 1, 1};
};

// Holds 8 bits a channel, and shares them with its copies and with the tiles cut from the same
// image.
class Tile {
 public:
  Tile(std::shared_ptr<const Bitmap> bitmap, int left, int top, Size size,
       const Normalization& normalization);
  // From levels of 0 to 255 that were not rounded, as Phi-3-V's whole image has.
  Tile(std::vector<float> levels, Size size, const Normalization& normalization);

  Size size() const { return size_; }

  // Writes the 3 * side * side values of the square whose top left pixel is (x, y): as a
  // convolution's weights have them (channel, row, column), or as Gemma 4's (row, column, channel).
  enum class Order { kChannelsFirst, kChannelsLast };
  void read_patch(int x, int y, int side, Order order, float* values) const;

  float value(int x, int y, int channel) const;

 private:
  std::shared_ptr<const Bitmap> bitmap_;
  std::shared_ptr<const std::vector<float>> levels_;
  int left_ = 0;
  int top_ = 0;
  Size size_;
  std::array<float, kChannels> mean_;  // In levels, as is the deviation.
  std::array<float, kChannels> deviation_;
};

}  // namespace plait::image
