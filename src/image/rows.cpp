#include "image/rows.h"

#include <cstring>
#include <utility>

#include "base/error.h"

namespace plait::image {

void fill_pixels(std::uint8_t* rgb, std::int64_t pixels, Color color) {
  for (; pixels > 0; --pixels, rgb += kChannels) std::memcpy(rgb, color.data(), kChannels);
}

Bitmap make_bitmap(Size size, Color color) {
  Bitmap bitmap{size, std::vector<std::uint8_t>(static_cast<size_t>(size.area() * kChannels))};
  if (color != Color{}) fill_pixels(bitmap.rgb.data(), size.area(), color);
  return bitmap;
}

BitmapWriter::BitmapWriter(Bitmap& bitmap, int left, int top, Size size, Orientation orientation)
    : pixels_(bitmap.rgb.data()),
      stored_(orientation.apply(size)),
      start_(bitmap.offset(left + (orientation.flips_x ? size.width - 1 : 0),
                           top + (orientation.flips_y ? size.height - 1 : 0))),
      pixel_step_(orientation.flips_x ? -kChannels : kChannels),
      row_step_(std::ptrdiff_t{bitmap.size.width} *
                (orientation.flips_y ? -kChannels : kChannels)) {
  PLAIT_CHECK(left >= 0 && left + size.width <= bitmap.size.width);
  PLAIT_CHECK(top >= 0 && top + size.height <= bitmap.size.height);
  if (orientation.transposes) std::swap(pixel_step_, row_step_);
}

void BitmapWriter::push(const std::uint8_t* rgb) {
  PLAIT_CHECK(rows_++ < stored_.height);
  std::uint8_t* start = pixels_ + start_;
  const std::ptrdiff_t step = pixel_step_;
  const std::ptrdiff_t width = stored_.width;
  if (step == kChannels) {
    std::memcpy(start, rgb, width * kChannels);
  } else {
    for (std::ptrdiff_t x = 0; x < width; ++x) {
      std::memcpy(start + x * step, rgb + x * kChannels, kChannels);
    }
  }
  start_ += row_step_;
}

}  // namespace plait::image
