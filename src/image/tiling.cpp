// The sizes are computed in doubles, in the order that transformers has, so that they round alike.
#include "image/tiling.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/error.h"
#include "base/types.h"

namespace plait::image {
namespace {

double ratio_of(int numerator, int denominator) {
  return static_cast<double>(numerator) / denominator;
}

int whole_part(double value) { return static_cast<int>(value); }

// The size with this longest side, and nearly the same shape. The other side may be 0.
Size with_longest_side(Size size, int side) {
  const double ratio = ratio_of(size.width, size.height);
  if (size.width >= size.height) return {side, whole_part(side / ratio)};
  return {whole_part(side * ratio), side};
}

int longest_side(Size size) { return std::max(size.width, size.height); }
Size at_least_one(Size size) { return {std::max(size.width, 1), std::max(size.height, 1)}; }
Size times(Size size, int factor) { return {size.width * factor, size.height * factor}; }
Size cover(Size size, int side) {
  return {ceil_div(size.width, side), ceil_div(size.height, side)};
}

Size idefics3_scaled(const Idefics3& family, Size size) {
  if (family.longest_edge == 0) return family.size.area() > 0 ? family.size : size;
  Size scaled = with_longest_side(size, family.longest_edge);
  int& shorter = size.width >= size.height ? scaled.height : scaled.width;
  shorter = std::max(round_up(shorter, 2), 1);
  if (longest_side(scaled) <= kIdefics3MaxSide) return scaled;
  return at_least_one(with_longest_side(scaled, kIdefics3MaxSide));
}

// Qwen's "smart resize".
Size qwen_grid(const Qwen2Vl& family, Size size) {
  const int side = family.patch * family.merge;
  const auto each = [&](auto rule) {
    return at_least_one({whole_part(rule(size.width)), whole_part(rule(size.height))});
  };
  const auto nearest = [&](int length) { return std::nearbyint(ratio_of(length, side)); };
  const double pixels = nearest(size.width) * nearest(size.height) * side * side;
  const auto area = static_cast<double>(size.area());
  const auto least = static_cast<double>(family.min_pixels);
  const auto most = static_cast<double>(family.max_pixels);
  Size grid = each(nearest);
  if (pixels > most) {
    grid = each([&](int length) { return length / std::sqrt(area / most) / side; });
  } else if (pixels < least) {
    grid = each([&](int length) { return std::ceil(length * std::sqrt(least / area) / side); });
  }
  while (family.max_tokens > 0 && grid.area() > family.max_tokens) {
    --(grid.width >= grid.height ? grid.width : grid.height);
  }
  return grid;
}

Size gemma4_grid(const Gemma4& family, Size size) {
  const int side = family.patch * family.pooling;
  const double factor = std::sqrt(static_cast<double>(family.max_tokens) * side * side /
                                  static_cast<double>(size.area()));
  const Size grid = {whole_part(factor * size.width / side),
                     whole_part(factor * size.height / side)};
  if (grid.height == 0) return {std::clamp(size.width / size.height, 1, family.max_tokens), 1};
  if (grid.width == 0) return {1, std::clamp(size.height / size.width, 1, family.max_tokens)};
  return grid;
}

// How many crops pan and scan makes along the longer side.
int gemma3_crops(const Gemma3& family, Size size) {
  const auto [shorter, longer] = std::minmax(size.width, size.height);
  const double ratio = ratio_of(longer, shorter);
  if (!family.pan_and_scan || ratio < family.min_ratio) return 0;
  const int wanted = std::min(longer / family.min_crop, static_cast<int>(std::lround(ratio)));
  const int count = std::min(std::max(wanted, 2), family.max_crops);
  const int length = ceil_div(longer, count);
  return std::min(length, shorter) >= family.min_crop && (count - 1) * length < longer ? count : 0;
}

class Tiler {
 public:
  Tiler(const Processor& processor, Size size)
      : processor_(processor), markers_(processor.markers), size_(size) {}

  Tiling take() { return std::move(tiling_); }

  void operator()(const Idefics3& family) {
    const Size tile = {family.tile, family.tile};
    const Size scaled = idefics3_scaled(family, size_);
    if (family.split && longest_side(scaled) > kIdefics3MaxSide) {
      fail(
          "the image is {} by {} pixels, and this model's processor has do_resize off. Scale it "
          "down to {} pixels a side",
          size_.width, size_.height, kIdefics3MaxSide);
    }
    int step = scaled == size_ ? Tiling::kImage : add_step(Tiling::kImage, scaled);
    if (family.split) {
      const int side = round_up(longest_side(scaled), family.tile);
      const Size crops = at_least_one(cover(with_longest_side(scaled, side), family.tile));
      step = add_step(step, times(crops, family.tile));
      if (crops.area() > 1) add_idefics3_crops(family, step, crops);
    }
    add_text(markers_.begin + markers_.whole);
    add_run(add_tile({add_step(step, tile)}, tile), square_or_row(family.tokens));
    add_text(markers_.end);
  }

  void operator()(const Qwen2Vl& family) {
    if (longest_side(size_) > kQwenMaxRatio * std::min(size_.width, size_.height)) {
      fail(
          "the image is {} by {} pixels, and this model takes none with a side over {} times the "
          "other. Crop it, or pad its shorter side",
          size_.width, size_.height, kQwenMaxRatio);
    }
    const Size grid = qwen_grid(family, size_);
    add_run(add_whole_tile(times(grid, family.patch * family.merge)), grid);
  }

  void operator()(const Gemma3& family) {
    const auto add_marked_run = [&](int tile) {
      add_text("\n\n" + markers_.begin);
      add_run(tile, square_or_row(family.tokens));
      add_text(markers_.end + "\n\n");
    };
    const int crops = gemma3_crops(family, size_);
    const bool is_wide = size_.width >= size_.height;
    if (crops > 0) {
      tiling_.layout.crops = is_wide ? Size{crops, 1} : Size{1, crops};
      add_text("Here is the original image ");
    }
    add_marked_run(add_whole_tile(family.size));
    for (int crop = 0; crop < crops; ++crop) {
      Resize resize = scaling(size_, family.size);
      Axis& axis = is_wide ? resize.x : resize.y;
      const int length = ceil_div(axis.length, crops);
      axis.start = crop * length;
      axis.length = std::min(length, axis.length - axis.start);
      add_text(crop == 0 ? " and here are some crops to help you see better " : " ");
      add_marked_run(add_tile({add_step(resize)}, family.size));
    }
  }

  void operator()(const Gemma4& family) {
    const Size grid = gemma4_grid(family, size_);
    add_text(markers_.begin);
    add_run(add_whole_tile(times(grid, family.patch * family.pooling)), grid);
    add_text(markers_.end);
  }

  void operator()(const Llava& family) {
    const Size window = family.pad_to_square ? times({1, 1}, longest_side(size_)) : size_;
    Size scaled = family.size.area() > 0 ? family.size : window;
    if (family.shortest_edge > 0) {
      const std::int64_t edge = family.shortest_edge;
      const int shorter = std::min(window.width, window.height);
      scaled = {static_cast<int>(edge * window.width / shorter),
                static_cast<int>(edge * window.height / shorter)};
    }
    Resize resize = scaling(window, scaled);
    resize.canvas = llava_tile(family);
    const auto center = [](Axis& axis, int pixels, int kept) {
      axis.start = -(axis.length - pixels) / 2;
      axis.count = std::min(axis.scaled, kept);
      axis.first = (axis.scaled - axis.count) / 2;
    };
    center(resize.x, size_.width, resize.canvas.width);
    center(resize.y, size_.height, resize.canvas.height);
    for (int channel = 0; channel < kChannels; ++channel) {
      const double level = processor_.normalization.mean[channel] * 255;
      resize.padding[channel] = static_cast<std::uint8_t>(std::clamp(level, 0.0, 255.0));
    }
    Size grid = {resize.canvas.width / family.patch, resize.canvas.height / family.patch};
    if (family.extra_tokens > 0) grid = {grid.width * grid.height + family.extra_tokens, 1};
    add_run(add_tile({add_step(resize)}, resize.canvas), grid);
  }

  // Its processor is not part of transformers. It uses Pillow, and transposes a tall image first.
  void operator()(const Phi3V& family) {
    const bool is_tall = size_.width < size_.height;
    const double ratio = ratio_of(longest_side(size_), std::min(size_.width, size_.height));
    int along = 1;
    while ((along + 1) * std::ceil((along + 1) / ratio) <= family.max_crops) ++along;
    Size scaled = at_least_one({along * family.tile, whole_part(along * family.tile / ratio)});
    if (is_tall) std::swap(scaled.width, scaled.height);
    const Size crops = tiling_.layout.crops = cover(scaled, family.tile);

    Resize resize = scaling(size_, scaled);
    resize.rounding = Rounding::kPillow;
    resize.is_y_first = is_tall;
    resize.canvas = times(crops, family.tile);
    resize.margin = kWhite;
    const int step = add_step(resize);
    const Size tile = {family.tile, family.tile};
    add_tile({.step = step, .is_overview = true}, tile);
    for (int crop = 0; crop < crops.area(); ++crop) {
      add_tile({step, crop % crops.width * family.tile, crop / crops.width * family.tile}, tile);
    }
    add_run(0, {phi3v_tokens(family, crops), 1});
  }

  void operator()(const Pixtral& family) {
    const double ratio = std::max({ratio_of(size_.width, family.max_size.width),
                                   ratio_of(size_.height, family.max_size.height), 1.0});
    const int side = family.patch * family.merge;
    const Size grid = at_least_one(
        cover({whole_part(size_.width / ratio), whole_part(size_.height / ratio)}, side));
    const int tile = add_whole_tile(times(grid, side));
    for (int row = 1; row <= grid.height; ++row) {
      add_run(tile, {grid.width, 1});
      add_text(row < grid.height ? markers_.row_end : markers_.end);
    }
  }

 private:
  static Size square_or_row(int tokens) {
    const int side = whole_part(std::sqrt(tokens));
    return side * side == tokens ? Size{side, side} : Size{tokens, 1};
  }

  void add_idefics3_crops(const Idefics3& family, int step, Size crops) {
    tiling_.layout.crops = crops;
    for (int row = 0; row < crops.height; ++row) {
      for (int column = 0; column < crops.width; ++column) {
        const Tiling::Cut cut = {step, column * family.tile, row * family.tile};
        add_text(fmt::format("{}<row_{}_col_{}>", markers_.begin, row + 1, column + 1));
        add_run(add_tile(cut, {family.tile, family.tile}), square_or_row(family.tokens));
      }
      add_text("\n");
    }
    add_text("\n");
  }

  Resize scaling(Size from, Size to) const {
    return {.x = Axis::whole(from.width, to.width),
            .y = Axis::whole(from.height, to.height),
            .filter = processor_.filter,
            .canvas = to};
  }

  int add_step(const Resize& resize, int source = Tiling::kImage) {
    tiling_.steps.push_back({source, resize});
    return static_cast<int>(tiling_.steps.size()) - 1;
  }

  // Gives the source itself if it is a bitmap of that size.
  int add_step(int source, Size to) {
    const Size from = source == Tiling::kImage ? size_ : tiling_.steps[source].resize.canvas;
    return source != Tiling::kImage && from == to ? source : add_step(scaling(from, to), source);
  }

  int add_tile(Tiling::Cut cut, Size size) {
    tiling_.cuts.push_back(cut);
    tiling_.layout.tiles.push_back(size);
    return static_cast<int>(tiling_.cuts.size()) - 1;
  }

  int add_whole_tile(Size size) { return add_tile({add_step(Tiling::kImage, size)}, size); }

  void add_text(const std::string& text) {
    std::vector<Piece>& pieces = tiling_.layout.pieces;
    if (text.empty()) return;
    if (pieces.empty() || pieces.back().tokens > 0) pieces.emplace_back();
    pieces.back().text += text;
  }

  void add_run(int tile, Size grid) {
    const int tokens = grid.width * grid.height;
    tiling_.layout.pieces.push_back({.tokens = tokens, .tile = tile, .grid = grid});
    tiling_.layout.tokens += tokens;
  }

  const Processor& processor_;
  const Markers& markers_;
  Size size_;
  Tiling tiling_;
};

}  // namespace

Tiling make_tiling(const Processor& processor, Size size) {
  PLAIT_CHECK(size.width > 0 && size.height > 0 && longest_side(size) <= kMaxSide);
  Tiler tiler(processor, size);
  std::visit(tiler, processor.family);
  return tiler.take();
}

// Each row of tokens ends in a separator, and one more parts the crops from the whole image.
int phi3v_tokens(const Phi3V& family, Size crops) {
  const int side = family.tile_side_tokens;
  return crops.height * side * (crops.width * side + 1) + 1 + side * (side + 1);
}

Size llava_tile(const Llava& family) { return family.crop.area() > 0 ? family.crop : family.size; }

}  // namespace plait::image
