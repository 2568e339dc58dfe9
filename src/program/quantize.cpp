#include "program/quantize.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/error.h"
#include "base/half.h"
#include "base/math.h"
#include "program/panel.h"

namespace plait::program {
namespace {

// Four lanes, which every CPU has. Sums run in a fixed order, so all machines make the same codes.
using Floats = float __attribute__((vector_size(16)));
using Block = std::array<Floats, kBlockColumns / 4>;

Floats larger(Floats a, Floats b) { return a > b ? a : b; }
Floats smaller(Floats a, Floats b) { return a < b ? a : b; }
float sum_of(Floats lanes) { return (lanes[0] + lanes[2]) + (lanes[1] + lanes[3]); }

// The weight of the largest magnitude, with its sign.
float extreme_of(const Block& weights) {
  Floats least{};
  Floats most{};
  for (const Floats lanes : weights) {
    least = smaller(least, lanes);
    most = larger(most, lanes);
  }
  const float low = std::min({least[0], least[1], least[2], least[3]});
  const float high = std::max({most[0], most[1], most[2], most[3]});
  return -low > high ? low : high;
}

// The nearest of the levels from -zero to zero - 1, for each weight times `inverse_scale`.
Block levels_of(const Block& weights, float inverse_scale, float zero) {
  Block levels;
  for (size_t at = 0; at < levels.size(); ++at) {
    const Floats level = larger(weights[at] * inverse_scale, Floats{} - zero);
    levels[at] =
        smaller(level, Floats{} + (zero - 1)) + math::kRoundingShift - math::kRoundingShift;
  }
  return levels;
}

// Tries a few places for the extreme weight, around the lowest level. For each, least squares
// gives the best scale; the one with the least error wins.
float search_scale(const Block& weights, float extreme, float zero) {
  float best_scale = -extreme / zero;
  float best_gain = 0;
  for (const float shift : {0.0F, -1.0F, -0.5F, 0.5F}) {
    const Block levels = levels_of(weights, -(zero + shift) / extreme, zero);
    Floats products{};
    Floats squares{};
    for (size_t at = 0; at < levels.size(); ++at) {
      products += levels[at] * weights[at];
      squares += levels[at] * levels[at];
    }
    const float scale = sum_of(products) / sum_of(squares);
    if (const float gain = scale * sum_of(products); gain > best_gain) {
      best_gain = gain;
      best_scale = scale;
    }
  }
  return best_scale;
}

void quantize_block(const WeightFormat& format, const Block& weights, std::byte* panel, int row,
                    int block) {
  const auto zero = static_cast<float>(format.zero_code());
  const float extreme = extreme_of(weights);
  // At 8 bits a search would triple the loading time for no gain that can be measured.
  const bool search = format.bits < 8 && extreme != 0;
  const float scale =
      to_float(to_half(search ? search_scale(weights, extreme, zero) : -extreme / zero));
  const auto levels = std::bit_cast<std::array<float, kBlockColumns>>(
      levels_of(weights, scale != 0 ? 1 / scale : 0, zero));
  BlockCodes codes;
  for (int at = 0; at < kBlockColumns; ++at) {
    codes[at] = static_cast<std::uint8_t>(static_cast<int>(levels[at] + zero));
  }
  write_codes(format, panel, row, block, codes);
  write_span_scale(format, panel, row, block, scale);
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

WeightFormat choose_format(Quantization quantization, const Weight& weight) {
  const Weight::Role role = weight.role;
  // A table of positions is small, and only one row of it is read per token.
  if (quantization == Quantization::f32 || role == Weight::Role::vector ||
      role == Weight::Role::positions) {
    return kF32;
  }
  if (quantization == Quantization::f16 || weight.tensor.meets_outliers) return kF16;
  if (quantization == Quantization::q8) return kQ8;
  // Errors in the output head reach the logits with nothing to average them out.
  return role == Weight::Role::vocabulary ? kQ6 : kQ4;
}

void quantize_panel(const WeightFormat& format, std::span<const float> rows, int columns,
                    std::span<std::byte> panel) {
  PLAIT_CHECK(std::ssize(panel) >= format.panel_bytes(columns));
  PLAIT_CHECK(std::ssize(rows) <= std::int64_t{kPanelRows} * columns);
  if (format == kF32) return interleave(rows, columns, panel.data(), [](float w) { return w; });
  if (format == kF16) return interleave(rows, columns, panel.data(), to_half);

  PLAIT_CHECK(format == WeightFormat{.bits = format.bits});
  for (int row = 0; row < std::ssize(rows) / columns; ++row) {
    for (int first = 0; first < columns; first += kBlockColumns) {
      const float* source = &rows[row * columns + first];
      Block weights{};
      if (columns - first >= kBlockColumns) {
        std::memcpy(weights.data(), source, sizeof(weights));
      } else {
        std::memcpy(weights.data(), source, (columns - first) * sizeof(float));
      }
      quantize_block(format, weights, panel.data(), row, first / kBlockColumns);
    }
  }
}

}  // namespace plait::program
