// The one family of layouts that every weight matrix is kept in.
#pragma once
#include <cstdint>

#include "base/types.h"

namespace plait::program {

// A matrix is stored as panels of 32 rows, interleaved so that each SIMD lane is one output. Rows
// and columns are padded with zeros, so kernels need no remainder loops.
inline constexpr int kPanelRows = 32;
inline constexpr int kBlockColumns = 32;

// In the float formats (32 or 16 bits), a panel is [column][row].
//
// The integer formats (4, 5, 6 or 8 bits) have two levels of scales, as llama.cpp's k-quants do. A
// panel is a run of super-blocks, each of `super_block` columns:
//   super-block  scale[32 rows], then offset[32] if has_offset, as half floats or, if wide_scales,
//                as floats; then super_block / 32 blocks
//   block        if has_sub_scales, for each group: int8 sub_scale[32], then sub_offset[32] if
//                has_offset; then `bits` planes of quants
//   plane        [32 rows][4 bytes]. A quad is four consecutive columns, and a block has eight.
//                With 8 bits, plane q is quad q. With fewer, the low four bits of quads 2p and
//                2p + 1 are the low and high nibbles of plane p, and the higher bits follow in
//                plane 4 (and 5), quad 0 lowest.
// 8-bit formats have no offset. Quants are unsigned. A weight is dequantized as
//   (scale * sub_scale) * (quant - zero_point()) + offset * sub_offset,
// where sub_scale and sub_offset are 1 in a format that has none.
struct WeightFormat {
  int bits = 32;
  int super_block = kBlockColumns;  // Columns under one float scale: a multiple of 32.
  int group = kBlockColumns;        // Columns under one sub-scale: 32 or 16.
  bool has_sub_scales = false;
  bool has_offset = false;
  bool wide_scales = false;

  bool operator==(const WeightFormat&) const = default;

  constexpr bool is_float() const { return bits >= 16; }
  constexpr int zero_point() const { return has_offset ? 0 : 1 << (bits - 1); }

  constexpr int super_block_header_bytes() const {
    return is_float() ? 0 : kPanelRows * (wide_scales ? 4 : 2) * (has_offset ? 2 : 1);
  }
  constexpr int block_header_bytes() const {
    return has_sub_scales ? kPanelRows * (kBlockColumns / group) * (has_offset ? 2 : 1) : 0;
  }
  constexpr int block_bytes() const {
    return block_header_bytes() + kPanelRows * kBlockColumns * bits / 8;
  }
  constexpr int super_block_bytes() const {
    return super_block_header_bytes() + super_block / kBlockColumns * block_bytes();
  }
  constexpr std::int64_t panel_bytes(int columns) const {
    return std::int64_t{ceil_div(columns, super_block)} * super_block_bytes();
  }
};

inline constexpr WeightFormat kF32{.bits = 32};
inline constexpr WeightFormat kF16{.bits = 16};
inline constexpr WeightFormat kQ8{.bits = 8};
inline constexpr WeightFormat kQ6{.bits = 6};
inline constexpr WeightFormat kQ4{.bits = 4};

}  // namespace plait::program
