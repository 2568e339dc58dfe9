// Symmetric round-to-nearest quantization in blocks of 32, with a search for each block's scale, in
// the manner of llama.cpp's k-quants. It needs no calibration data. The search tries a few scales
// near the one that maps the largest weight to the lowest level, refits each by weighted least
// squares, and keeps the best. The blocks' scales are then themselves quantized to bytes under one
// super-block scale, and the weights are rounded against the scales as they are stored.
#include "program/quantize.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <vector>

#include "base/error.h"
#include "base/half.h"
#include "base/math.h"
#include "program/panel.h"

namespace plait::program {
namespace {

// Every CPU has four lanes. Sums run in a fixed order, so all machines make the same quants.
using Floats = float __attribute__((vector_size(16)));
using Block = std::array<Floats, kBlockColumns / 4>;

Floats larger(Floats a, Floats b) { return a > b ? a : b; }
Floats smaller(Floats a, Floats b) { return a < b ? a : b; }
float sum_of(Floats lanes) { return (lanes[0] + lanes[2]) + (lanes[1] + lanes[3]); }

// Returns the weight of the largest magnitude, with its sign.
float extreme_of(const Block& weights) {
  Floats minimum{};
  Floats maximum{};
  for (const Floats lanes : weights) {
    minimum = smaller(minimum, lanes);
    maximum = larger(maximum, lanes);
  }
  const float low = std::min({minimum[0], minimum[1], minimum[2], minimum[3]});
  const float high = std::max({maximum[0], maximum[1], maximum[2], maximum[3]});
  return -low > high ? low : high;
}

using Levels = std::span<const float>;

// Returns the nearest of the levels, for each weight times `inverse_scale`.
Block nearest_levels(const Block& weights, float inverse_scale, Levels levels) {
  const bool is_even = levels.back() - levels.front() < static_cast<float>(levels.size());
  Block nearest;
  for (size_t at = 0; at < nearest.size(); ++at) {
    const Floats lowest = Floats{} + levels.front();
    const Floats exact = larger(weights[at] * inverse_scale, lowest);
    if (is_even) {
      nearest[at] =
          smaller(exact, Floats{} + levels.back()) + math::kRoundingShift - math::kRoundingShift;
      continue;
    }
    nearest[at] = lowest;
    for (size_t up = 1; up < levels.size(); ++up) {
      nearest[at] = exact > (levels[up - 1] + levels[up]) / 2 ? Floats{} + levels[up] : nearest[at];
    }
  }
  return nearest;
}

// Large weights tend to meet large inputs, so their errors count for more. Without this, a search
// makes keys and lm_heads worse than plain rounding does.
Block importance_of(const Block& weights) {
  Block sizes;
  Floats total{};
  for (size_t at = 0; at < sizes.size(); ++at) {
    sizes[at] = larger(weights[at], -weights[at]);
    total += sizes[at];
  }
  const float mean = sum_of(total) / kBlockColumns;
  for (Floats& size : sizes) size += mean;
  return sizes;
}

// Tries a few levels for the extreme weight, around the lowest one. For each, weighted least
// squares gives the best scale, and the one with the smallest error wins.
float search_scale(const Block& weights, float extreme, Levels all) {
  const float zero = -all[0];
  const Block importance = importance_of(weights);
  float best = -extreme / zero;
  float best_gain = 0;
  for (const float shift : {0.0F, -1.0F, -0.5F, 0.5F}) {
    const Block levels =
        nearest_levels(weights, -(zero + shift * (all[1] - all[0])) / extreme, all);
    Floats dots{};
    Floats squares{};
    for (size_t at = 0; at < levels.size(); ++at) {
      const Floats weighted = levels[at] * importance[at];
      dots += weighted * weights[at];
      squares += weighted * levels[at];
    }
    const float scale = sum_of(dots) / sum_of(squares);
    if (const float gain = scale * sum_of(dots); gain > best_gain) {
      best_gain = gain;
      best = scale;
    }
  }
  return best;
}

float best_scale(const WeightFormat& format, Levels levels, const Block& weights) {
  const float extreme = extreme_of(weights);
  // At 8 bits a search would triple the loading time for no gain that can be measured.
  return format.bits < 8 && extreme != 0 ? search_scale(weights, extreme, levels)
                                         : extreme / levels[0];
}

BlockQuants quants_of(const WeightFormat& format, Levels levels, const Block& weights,
                      float scale) {
  const auto nearest = std::bit_cast<std::array<float, kBlockColumns>>(
      nearest_levels(weights, scale != 0 ? 1 / scale : 0, levels));
  BlockQuants quants;
  for (int at = 0; at < kBlockColumns; ++at) {
    quants[at] = static_cast<std::uint8_t>(static_cast<int>(nearest[at] - levels[0]));
  }
  for (int at = 0; at < kBlockColumns && format.has_codebook(); ++at) {
    quants[at] = static_cast<std::uint8_t>(std::ranges::find(levels, nearest[at]) - levels.begin());
  }
  return quants;
}

float common_scale(std::span<const float> scales) {
  float largest = 0;
  for (const float scale : scales) largest = std::max(largest, std::abs(scale));
  return super_block_scale(largest);
}

int sub_scale_for(float scale, float common) {
  if (common == 0) return 0;
  const float size = std::min(kMaxSubScale, std::max(1.0F, std::abs(scale) / common + 0.5F));
  return static_cast<int>(scale < 0 ? -size : size);
}

void quantize_super_block(const WeightFormat& format, Levels levels, std::span<const Block> blocks,
                          std::byte* panel, int row, int super_block) {
  const auto count = static_cast<int>(blocks.size());
  std::array<float, kMaxSuperBlock / kBlockColumns> scales{};
  for (int at = 0; at < count; ++at) scales[at] = best_scale(format, levels, blocks[at]);
  const float common = format.has_sub_scales ? common_scale(scales) : to_float(to_half(scales[0]));
  write_super_block_scale(format, panel, row, super_block, common);
  for (int at = 0; at < count; ++at) {
    SubScales by;
    if (format.has_sub_scales) {
      by.scale = sub_scale_for(scales[at], common);
      write_sub_scales(format, panel, row, super_block * count + at, {&by, 1});
    }
    write_quants(format, panel, row, super_block * count + at,
                 quants_of(format, levels, blocks[at], common * static_cast<float>(by.scale)));
  }
}

template <class Convert>
void interleave(std::span<const float> rows, int columns, std::byte* panel, Convert convert) {
  const int count = static_cast<int>(rows.size()) / columns;
  for (int column = 0; column < columns; ++column) {
    for (int row = 0; row < count; ++row) {
      const auto weight = convert(rows[row * columns + column]);
      std::memcpy(panel + (column * kPanelRows + row) * sizeof(weight), &weight, sizeof(weight));
    }
  }
}

}  // namespace

std::vector<float> levels_of(const WeightFormat& format) {
  const int zero = format.zero_point();
  std::vector<float> levels(1 << format.bits);
  for (int quant = 0; quant < std::ssize(levels); ++quant) {
    levels[quant] =
        static_cast<float>(format.has_codebook() ? format.codebook[quant] : quant - zero);
  }
  return levels;
}

float super_block_scale(float largest_scale) {
  const float minimum = largest_scale / kMaxSubScale;
  const Half nearest = to_half(minimum);
  return to_float(static_cast<Half>(static_cast<int>(nearest) + (to_float(nearest) < minimum)));
}

void quantize_panel(const WeightFormat& format, std::span<const float> rows, int columns,
                    std::span<std::byte> panel) {
  PLAIT_CHECK(std::ssize(panel) >= format.panel_bytes(columns));
  PLAIT_CHECK(std::ssize(rows) <= std::int64_t{kPanelRows} * columns);
  if (format == kF32) return interleave(rows, columns, panel.data(), [](float w) { return w; });
  if (format == kF16) return interleave(rows, columns, panel.data(), to_half);

  PLAIT_CHECK(format == integer_format(format.bits, format.super_block));
  const std::vector<float> levels = levels_of(format);
  std::vector<Block> blocks(round_up(columns, format.super_block) / kBlockColumns);
  const int per_super_block = format.super_block / kBlockColumns;
  for (int row = 0; row < std::ssize(rows) / columns; ++row) {
    std::memcpy(blocks.data(), &rows[row * columns], columns * sizeof(float));
    for (int super_block = 0; super_block * format.super_block < columns; ++super_block) {
      quantize_super_block(
          format, levels, std::span(blocks).subspan(super_block * per_super_block, per_super_block),
          panel.data(), row, super_block);
    }
  }
}

}  // namespace plait::program
