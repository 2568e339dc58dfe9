// From float weights to the formats that kernels read.
#pragma once
#include <cstddef>
#include <span>

#include "program/weight.h"

namespace plait::program {

enum class Quantization { f32, f16, q8, q4 };

inline constexpr int kMaxQuantizedSpan = 256;

// Raise it whenever quantize_panel gives other bytes, so that copies which were kept are replaced.
inline constexpr int kQuantizerRevision = 1;

// In a span of several blocks, their scales are bytes under one half float.
constexpr WeightFormat integer_format(int bits, int span) {
  return {.bits = bits, .span = span, .has_multipliers = span > kBlockColumns};
}

// Packs up to kPanelRows rows of `columns` floats into a panel that holds zeros. `format` is a
// float one, or an integer_format() whose span is at most kMaxQuantizedSpan.
void quantize_panel(const WeightFormat& format, std::span<const float> rows, int columns,
                    std::span<std::byte> panel);

}  // namespace plait::program
