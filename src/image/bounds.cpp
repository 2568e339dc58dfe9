// The ranges of a processor's settings, and the largest layouts that they allow.
#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/overloaded.h"
#include "base/types.h"
#include "image/tiling.h"

namespace plait::image {
namespace {

// These ranges are far wider than any model's, and keep all counts within an int.
void check_range(std::string_view name, std::int64_t value, std::int64_t least, std::int64_t most) {
  if (value < least || value > most) {
    fail("The image processor's {} is {}, and must be from {} to {}.", name, value, least, most);
  }
}

void check_sides(std::string_view name, Size size, int least, int most = 4096) {
  check_range(fmt::format("{} width", name), size.width, least, most);
  check_range(fmt::format("{} height", name), size.height, least, most);
}

void check_patches(int patch, int merge) {
  check_range("patch size", patch, 1, 256);
  check_range("merge size", merge, 1, 16);
}

void check_family(const Idefics3& family) {
  check_range("longest_edge", family.longest_edge, 0, kMaxSide);
  check_sides("size's", family.size, 0, kIdefics3MaxSide);
  check_range("max_image_size", family.tile, 8, kIdefics3MaxSide);
  check_range("image_seq_len", family.tokens, 1, 4096);
}

void check_family(const Qwen2Vl& family) {
  check_patches(family.patch, family.merge);
  check_range("min_pixels", family.min_pixels, 1, kMaxPixels);
  check_range("max_pixels", family.max_pixels, 1, kQwenMaxPixels);
}

void check_family(const Gemma3& family) {
  check_sides("size's", family.size, 1);
  check_range("image_seq_length", family.tokens, 1, 1 << 16);
  check_range("pan_and_scan_min_crop_size", family.min_crop, 1, kMaxSide);
  check_range("pan_and_scan_max_num_crops", family.max_crops, 1, 256);
}

void check_family(const Gemma4& family) {
  check_patches(family.patch, family.pooling);
  check_range("max_soft_tokens", family.max_tokens, 1, 1 << 14);
}

void check_family(const Llava& family) {
  check_patches(family.patch, 1);
  check_range("shortest_edge", family.shortest_edge, 0, 4096);
  check_range("num_additional_image_tokens", family.extra_tokens, 0, 256);
  check_sides("size's", family.size, 0);
  check_sides("crop_size's", family.crop, 0);
  if (family.crop.area() == 0 && (family.shortest_edge > 0 || family.size.area() == 0)) {
    fail(
        "The image processor gives images of many sizes, and the tower takes one. Turn on "
        "do_center_crop, or resize to a height and a width.");
  }
  check_sides("output", llava_tile(family), family.patch);
}

void check_family(const Phi3V& family) {
  check_range("num_crops", family.max_crops, 1, 256);
  check_range("crop size", family.tile, 1, 1024);
  check_range("tokens on a crop's side", family.tile_side_tokens, 1, 256);
}

void check_family(const Pixtral& family) {
  check_patches(family.patch, family.merge);
  check_sides("size's", family.max_size, 1, 1 << 14);
}

Bounds equal_tiles(int count, Size tile, int tokens) {
  return {count, tile.area(), std::max(tile.width, tile.height), tokens,
          count * tile.area() * kChannels};
}

// One tile, with a token for each square of `side` pixels.
Bounds one_tile(int tokens, int side_tokens, int side) {
  const std::int64_t pixels = std::int64_t{tokens} * side * side;
  return {1, pixels, std::min(side_tokens, tokens) * side, tokens, pixels * kChannels};
}

Bounds bounds_for(const Idefics3& family) {
  int side = std::min(round_up(family.longest_edge, 2), kIdefics3MaxSide);
  if (side == 0 && family.size.area() > 0) side = std::max(family.size.width, family.size.height);
  if (side == 0) side = kIdefics3MaxSide;
  const int across = family.split ? ceil_div(side, family.tile) : 1;
  const int tiles = across > 1 ? across * across + 1 : 1;
  return equal_tiles(tiles, {family.tile, family.tile}, tiles * family.tokens);
}

// A thin image can pass max_pixels, since its short side keeps one token, and rounding a small one
// up can pass min_pixels.
Bounds bounds_for(const Qwen2Vl& family) {
  const int side = family.patch * family.merge;
  const double least = static_cast<double>(family.min_pixels) / (side * side);
  const double most = static_cast<double>(family.max_pixels) / (side * side);
  const double enlarged = least + std::sqrt(least * kQwenMaxRatio) + std::sqrt(least) + 1;
  auto tokens = static_cast<int>(std::max({most, std::sqrt(most * kQwenMaxRatio), enlarged}));
  if (family.max_tokens > 0) tokens = std::min(tokens, family.max_tokens);
  // Rounding the short side down makes a shape at most half as thin again.
  const double longest = std::sqrt(1.5 * kQwenMaxRatio * std::max(least, most)) + 1;
  return one_tile(tokens, static_cast<int>(longest), side);
}

Bounds bounds_for(const Gemma3& family) {
  const int tiles = family.pan_and_scan ? family.max_crops + 1 : 1;
  return equal_tiles(tiles, family.size, tiles * family.tokens);
}

Bounds bounds_for(const Gemma4& family) {
  return one_tile(family.max_tokens, family.max_tokens, family.patch * family.pooling);
}

Bounds bounds_for(const Llava& family) {
  const Size tile = llava_tile(family);
  const int patches = (tile.width / family.patch) * (tile.height / family.patch);
  return equal_tiles(1, tile, patches + family.extra_tokens);
}

Bounds bounds_for(const Phi3V& family) {
  Bounds bounds = equal_tiles(family.max_crops + 1, {family.tile, family.tile},
                              phi3v_tokens(family, {1, family.max_crops}));
  bounds.tile_bytes += bounds.tile_pixels * kChannels * 3;  // The whole image is in floats.
  return bounds;
}

Bounds bounds_for(const Pixtral& family) {
  const int side = family.patch * family.merge;
  const int columns = ceil_div(family.max_size.width, side);
  const int rows = ceil_div(family.max_size.height, side);
  return one_tile(columns * rows, std::max(columns, rows), side);
}

int floor_sqrt(int value) { return static_cast<int>(std::sqrt(std::max(value, 1))); }

}  // namespace

void validate(const Processor& processor) {
  std::visit([](const auto& family) { check_family(family); }, processor.family);
  const Normalization& normalization = processor.normalization;
  if (!std::isnormal(static_cast<float>(normalization.rescale))) {
    fail("The image processor's rescale_factor cannot be {}.", normalization.rescale);
  }
  for (int channel = 0; channel < kChannels; ++channel) {
    const double mean = normalization.mean[channel];
    const double deviation = normalization.deviation[channel];
    if (!std::isfinite(static_cast<float>(mean)) || !std::isnormal(static_cast<float>(deviation))) {
      fail("The image processor's image_mean and image_std cannot be {} and {}.", mean, deviation);
    }
  }
}

Bounds bounds_of(const Processor& processor) {
  return std::visit([](const auto& family) { return bounds_for(family); }, processor.family);
}

Processor limit_tokens(Processor processor, int tokens) {
  tokens = std::max(tokens, 1);
  if (bounds_of(processor).tokens <= tokens) return processor;
  const Overloaded lower = {[&](Idefics3& family) {
                              const int across = floor_sqrt(tokens / family.tokens - 1);
                              if (across == 1) family.split = false;
                              if (across > 1) family.longest_edge = across * family.tile / 2 * 2;
                            },
                            [&](Qwen2Vl& family) {
                              const std::int64_t side = std::int64_t{family.patch} * family.merge;
                              family.max_pixels = std::min(family.max_pixels, tokens * side * side);
                              family.min_pixels = std::min(family.min_pixels, family.max_pixels);
                              family.max_tokens = tokens;
                            },
                            [&](Gemma3& family) {
                              family.max_crops = std::max(tokens / family.tokens - 1, 1);
                              if (family.max_crops == 1) family.pan_and_scan = false;
                            },
                            [&](Gemma4& family) { family.max_tokens = tokens; },
                            [](Llava&) {},
                            [&](Phi3V& family) {
                              while (family.max_crops > 1 && bounds_for(family).tokens > tokens)
                                --family.max_crops;
                            },
                            [&](Pixtral& family) {
                              const int side = floor_sqrt(tokens) * family.patch * family.merge;
                              family.max_size = {std::min(family.max_size.width, side),
                                                 std::min(family.max_size.height, side)};
                            }};
  std::visit(lower, processor.family);
  return processor;
}

}  // namespace plait::image
