// Quantizes float weights into the formats that kernels read.
#pragma once
#include <cstddef>
#include <span>

#include "program/weight.h"

namespace plait::program {

enum class Quantization { f32, f16, q8, q4 };

inline constexpr int kMaxSuperBlock = 256;

// Raise it whenever quantize_panel gives other bytes, so that cached conversions are made again.
inline constexpr int kQuantizerRevision = 1;

// If a super-block has several blocks, each gets a byte as its sub-scale.
constexpr WeightFormat integer_format(int bits, int super_block) {
  return {.bits = bits, .super_block = super_block, .has_sub_scales = super_block > kBlockColumns};
}

// Packs up to kPanelRows rows of `columns` floats into a panel that holds zeros. `format` is a
// float one, or an integer_format() whose super-block is at most kMaxSuperBlock.
void quantize_panel(const WeightFormat& format, std::span<const float> rows, int columns,
                    std::span<std::byte> panel);

}  // namespace plait::program
