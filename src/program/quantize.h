// Quantizes float weights into the formats that kernels read.
#pragma once
#include <cstddef>
#include <span>
#include <vector>

#include "program/weight.h"

namespace plait::program {

enum class Quantization { f32, f16, q8, q4, q2, q3, q5, q6 };

inline constexpr int kMaxSuperBlock = 1024;
inline constexpr float kMaxSubScale = 127;

// Raise it whenever quantize_panel or calibration gives other bytes, so that cached conversions are
// made again.
inline constexpr int kQuantizerRevision = 3;

// If a super-block has several blocks, each gets a byte as its sub-scale. Under 4 bits, uneven
// levels cut the squared error by 13%. They are lopsided, because a scale's sign can mirror them.
constexpr WeightFormat integer_format(int bits, int super_block) {
  constexpr Codebook kTwoBits = {-14, -5, 2, 10};
  constexpr Codebook kThreeBits = {-16, -10, -6, -3, 0, 3, 7, 12};
  return {.bits = bits,
          .super_block = super_block,
          .has_sub_scales = super_block > kBlockColumns,
          .codebook = bits == 2   ? kTwoBits
                      : bits == 3 ? kThreeBits
                                  : Codebook{}};
}

// The level of each quant of an integer_format(). They ascend.
std::vector<float> levels_of(const WeightFormat& format);

// Returns the smallest half float under which `largest_scale` has a sub-scale that fits a byte.
float super_block_scale(float largest_scale);

// Packs up to kPanelRows rows of `columns` floats into a panel that holds zeros. `format` is a
// float one, or an integer_format() whose super-block is at most kMaxSuperBlock.
void quantize_panel(const WeightFormat& format, std::span<const float> rows, int columns,
                    std::span<std::byte> panel);

}  // namespace plait::program
