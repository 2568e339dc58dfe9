// Sizes, and pixels in memory.
#pragma once
#include <cstddef>
#include <cstdint>
#include <vector>

namespace plait::image {

struct Size {
  int width = 0;
  int height = 0;

  std::int64_t area() const { return std::int64_t{width} * height; }
  bool operator==(const Size&) const = default;
};

inline constexpr int kChannels = 3;

// Rows from the top, with a byte each of red, green and blue for a pixel, and no padding.
struct Bitmap {
  Size size;
  std::vector<std::uint8_t> rgb;

  std::size_t offset(int x, int y) const {
    return static_cast<std::size_t>(std::int64_t{y} * size.width + x) * kChannels;
  }
};

}  // namespace plait::image
