// What each family makes of an image of some size: the resizing, the tiles and the prompt.
#pragma once
#include <vector>

#include "image/processor.h"
#include "image/resize.h"

namespace plait::image {

inline constexpr int kIdefics3MaxSide = 4096;
inline constexpr int kQwenMaxRatio = 200;
inline constexpr std::int64_t kQwenMaxPixels = 2 * kMaxPixels;  // No image is scaled down to this.

struct Tiling {
  static constexpr int kImage = -1;

  // Makes a bitmap from the image, or from the bitmap of an earlier step.
  struct Step {
    int source = kImage;
    Resize resize;
  };

  // Where a tile's pixels are.
  struct Cut {
    int step = 0;
    int left = 0;
    int top = 0;
    bool is_overview = false;  // It is all of the bitmap, interpolated in floats as Phi-3-V does.
  };

  std::vector<Step> steps;
  std::vector<Cut> cuts;  // One for each of the layout's tiles.
  Layout layout;
};

Tiling make_tiling(const Processor& processor, Size size);

int phi3v_tokens(const Phi3V& family, Size crops);
Size llava_tile(const Llava& family);

}  // namespace plait::image
