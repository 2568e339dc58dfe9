// How MLC, AWQ, GPTQ and compressed-tensors store a matrix: small quants in 32-bit words, and a
// scale for each group of a row's columns. A weight is (quant - zero) * scale.
#pragma once
#include <algorithm>
#include <optional>

#include "program/weight_format.h"

namespace plait::formats::packed {

struct Packing {
  // How the quants are arranged. Scales are [outputs, groups] in the first, else [groups, outputs].
  enum class Layout {
    rows,      // [outputs, words], a word holding neighbouring inputs, the first lowest.
    columns,   // The transpose of that.
    shuffled,  // [inputs, words], a word holding outputs 0, 2, 4, 6, 1, 3, 5 and 7 of eight.
  };

  Layout layout;
  int bits;   // 3 or 4.
  int group;  // At 0, the whole row is one group.
  std::optional<int>
      zero;  // The zero point. Unset if each group stores its own less `zero_addend`.
  int zero_addend = 0;
  bool zeros_borrow = false;  // The addend was subtracted from whole words, not from each field.
  bool half_scales = false;   // Every scale is sure to be an f16.
  bool scattered = false;     // A list says which group each column is in.

  bool operator==(const Packing&) const = default;

  int quants_per_word() const { return 32 / bits; }
  int group_size(int columns) const { return group > 0 ? std::min(group, columns) : columns; }
  int groups(int columns) const { return ceil_div(columns, group_size(columns)); }

  // A group becomes a super-block. Its offset, -zero * scale, needs more bits than a half has.
  program::WeightFormat format(int columns) const {
    return {.bits = 4,
            .super_block = round_up(group_size(columns), program::kBlockColumns),
            .has_offset = !zero,
            .wide_scales = !half_scales || !zero};
  }
  // Groups that do not fill their super-blocks leave gaps between the columns.
  int held_columns(int columns) const {
    const bool has_gaps = groups(columns) > 1 && group % program::kBlockColumns != 0;
    return has_gaps ? groups(columns) * format(columns).super_block : columns;
  }
  bool reorders(int columns) const {
    return (scattered && groups(columns) > 1) || held_columns(columns) != columns;
  }
};

// This gives the format of MLC's q4f16_ft, which has a layout of its own.
inline constexpr Packing kFtPacking{
    .layout = Packing::Layout::rows, .bits = 4, .group = 0, .zero = 8, .half_scales = true};

}  // namespace plait::formats::packed
