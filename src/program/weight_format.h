// The one family of layouts that every weight matrix is kept in.
#pragma once
#include <cstdint>

#include "base/types.h"

namespace plait::program {

// A matrix is stored as panels of 32 rows, interleaved so that each vector lane is one output.
// Rows and columns are padded with zeros, so kernels have no tails.
inline constexpr int kPanelRows = 32;
inline constexpr int kBlockColumns = 32;

// Float formats (32 or 16 bits): a panel is [column][row].
//
// Integer formats (4, 5, 6 or 8 bits): a panel is a run of spans, each of `span` columns.
//   span   scale[32 rows], then offset[32] if has_offset; half floats, or floats if wide_scales;
//          then span / 32 blocks
//   block  if has_multipliers, for each group: int8 scale_multiplier[32], then
//          offset_multiplier[32] if has_offset; then `bits` planes
//   plane  [32 rows][4 bytes]. The four bytes are four consecutive columns: a quad, 8 to a block.
//          8 bits: plane q is quad q. Fewer: the low four bits of quads 2p and 2p + 1 are the low
//          and high nibble of plane p, and higher bits follow in plane 4 (and 5), quad 0 lowest.
// 8-bit formats have no offset. Codes are unsigned. With multipliers taken as 1 where there are
// none, a weight is
//   (scale * scale_multiplier) * (code - zero_code()) + offset * offset_multiplier.
struct WeightFormat {
  int bits = 32;
  int span = kBlockColumns;   // Columns under one float scale: a multiple of 32.
  int group = kBlockColumns;  // Columns under one multiplier: 32, or 16.
  bool has_multipliers = false;
  bool has_offset = false;
  bool wide_scales = false;

  bool operator==(const WeightFormat&) const = default;

  constexpr bool is_float() const { return bits >= 16; }
  constexpr int zero_code() const { return has_offset ? 0 : 1 << (bits - 1); }

  constexpr int span_header_bytes() const {
    return is_float() ? 0 : kPanelRows * (wide_scales ? 4 : 2) * (has_offset ? 2 : 1);
  }
  constexpr int block_header_bytes() const {
    return has_multipliers ? kPanelRows * (kBlockColumns / group) * (has_offset ? 2 : 1) : 0;
  }
  constexpr int block_bytes() const {
    return block_header_bytes() + kPanelRows * kBlockColumns * bits / 8;
  }
  constexpr int span_bytes() const {
    return span_header_bytes() + span / kBlockColumns * block_bytes();
  }
  constexpr std::int64_t panel_bytes(int columns) const {
    return std::int64_t{ceil_div(columns, span)} * span_bytes();
  }
};

inline constexpr WeightFormat kF32{.bits = 32};
inline constexpr WeightFormat kF16{.bits = 16};
inline constexpr WeightFormat kQ8{.bits = 8};
inline constexpr WeightFormat kQ6{.bits = 6};
inline constexpr WeightFormat kQ4{.bits = 4};

}  // namespace plait::program
