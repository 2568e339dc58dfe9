#include "image/tile.h"

#include <utility>

#include "base/error.h"

namespace plait::image {

Tile::Tile(std::shared_ptr<const Bitmap> bitmap, int left, int top, Size size,
           const Normalization& normalization)
    : bitmap_(std::move(bitmap)), left_(left), top_(top), size_(size) {
  // In floats and in this order, which gives transformers' bits.
  const auto levels = static_cast<float>(1 / normalization.rescale);
  for (int channel = 0; channel < kChannels; ++channel) {
    mean_[channel] = static_cast<float>(normalization.mean[channel]) * levels;
    deviation_[channel] = static_cast<float>(normalization.deviation[channel]) * levels;
  }
}

Tile::Tile(std::vector<float> levels, Size size, const Normalization& normalization)
    : Tile(nullptr, 0, 0, size, normalization) {
  levels_ = std::make_shared<const std::vector<float>>(std::move(levels));
}

float Tile::value(int x, int y, int channel) const {
  const float level = bitmap_ ? bitmap_->rgb[bitmap_->offset(left_ + x, top_ + y) + channel]
                              : (*levels_)[(y * size_.width + x) * kChannels + channel];
  return (level - mean_[channel]) / deviation_[channel];
}

void Tile::read_patch(int x, int y, int side, Order order, float* values) const {
  PLAIT_CHECK(x >= 0 && y >= 0 && x + side <= size_.width && y + side <= size_.height);
  const int pixel_stride = order == Order::kChannelsFirst ? 1 : kChannels;
  const int channel_stride = order == Order::kChannelsFirst ? side * side : 1;
  for (int row = 0; row < side; ++row) {
    for (int column = 0; column < side; ++column, values += pixel_stride) {
      for (int channel = 0; channel < kChannels; ++channel) {
        values[channel * channel_stride] = value(x + column, y + row, channel);
      }
    }
  }
}

}  // namespace plait::image
