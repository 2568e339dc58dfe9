// Images as streams of rows, which is how decoders feed the resizer.
#pragma once
#include <array>
#include <cstddef>
#include <cstdint>

#include "image/bitmap.h"

namespace plait::image {

using Color = std::array<std::uint8_t, kChannels>;
inline constexpr Color kWhite = {255, 255, 255};

// Takes each row of an image once, in the order that the file stores them.
class RowSink {
 public:
  virtual ~RowSink() = default;
  virtual void push(const std::uint8_t* rgb) = 0;
};

// What makes a stored image upright: the transposition comes first, and then the flips.
struct Orientation {
  explicit Orientation(int exif = 1)
      : transposes(exif >= 5),
        flips_x(exif == 2 || exif == 3 || exif == 6 || exif == 7),
        flips_y(exif == 3 || exif == 4 || exif == 7 || exif == 8) {}

  // The upright size of a stored one, or the reverse.
  Size apply(Size size) const { return transposes ? Size{size.height, size.width} : size; }

  bool transposes;
  bool flips_x;
  bool flips_y;
};

void fill_pixels(std::uint8_t* rgb, std::int64_t pixels, Color color);
Bitmap make_bitmap(Size size, Color color = {});

// Puts stored rows upright in a rectangle of a bitmap.
class BitmapWriter final : public RowSink {
 public:
  BitmapWriter(Bitmap& bitmap, int left, int top, Size size, Orientation orientation);
  void push(const std::uint8_t* rgb) override;

 private:
  std::uint8_t* pixels_;
  Size stored_;
  std::ptrdiff_t start_;  // Of the next row.
  std::ptrdiff_t pixel_step_;
  std::ptrdiff_t row_step_;
  int rows_ = 0;
};

}  // namespace plait::image
