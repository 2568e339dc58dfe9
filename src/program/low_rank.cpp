#include "program/low_rank.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "base/half.h"

namespace plait::program {
namespace {

constexpr float kMaxLowRankQuant = 127;
constexpr float kNegligibleFactor = 1e-30F;  // Smaller ones would have a subnormal scale.

int low_rank_scale_at(int row) { return 4 * (row % (kPanelRows / 2)) + 2 * (2 * row / kPanelRows); }

int low_rank_element_at(const Weight& factor, int row, int column) {
  return kLowRankScaleBytes + (column * kPanelRows + row) * factor.format.bits / 8;
}

template <class Stored>
float load_as_float(const std::byte* from) {
  Stored stored;
  std::memcpy(&stored, from, sizeof stored);
  return to_float(stored);
}

template <class Stored>
void store_at(std::byte* to, Stored stored) {
  std::memcpy(to, &stored, sizeof stored);
}

// It is rounded up, so that no quant overflows.
BFloat16 low_rank_scale_for(const WeightFormat& format, float largest) {
  if (format.is_float()) return to_bfloat16(std::ldexp(1.0F, std::ilogb(largest)));
  return static_cast<BFloat16>(
      (std::bit_cast<std::uint32_t>(largest / kMaxLowRankQuant) + 0xFFFFU) >> 16);
}

}  // namespace

void write_low_rank_panel(const Weight& factor, std::span<const float> rows, std::byte* panel) {
  for (int row = 0; !rows.empty(); ++row, rows = rows.subspan(factor.columns)) {
    float largest = 0;
    for (const float value : rows.first(factor.columns)) {
      largest = std::max(largest, std::abs(value));
    }
    if (largest < kNegligibleFactor) continue;
    const BFloat16 scale = low_rank_scale_for(factor.format, largest);
    store_at(panel + low_rank_scale_at(row), scale);
    for (int column = 0; column < factor.columns; ++column) {
      const float element = rows[column] / to_float(scale);
      std::byte* to = panel + low_rank_element_at(factor, row, column);
      if (factor.format == kF32) {
        store_at(to, element);
      } else if (factor.format == kF16) {
        store_at(to, to_half(element));
      } else {
        store_at(to, static_cast<std::int8_t>(element + std::copysign(0.5F, element)));
      }
    }
  }
}

float low_rank_scale(const std::byte* panel, int row) {
  return load_as_float<BFloat16>(panel + low_rank_scale_at(row));
}

float low_rank_element(const Weight& factor, const std::byte* panel, int row, int column) {
  const std::byte* from = panel + low_rank_element_at(factor, row, column);
  if (factor.format == kF32) return load_as_float<float>(from);
  if (factor.format == kF16) return load_as_float<Half>(from);
  return std::to_integer<std::int8_t>(*from);
}

const LowRankUpdate* find_update(std::span<const LowRankUpdate> updates, int adapter) {
  const auto found = std::ranges::lower_bound(updates, adapter, {}, &LowRankUpdate::adapter);
  return found != updates.end() && found->adapter == adapter ? &*found : nullptr;
}

}  // namespace plait::program
