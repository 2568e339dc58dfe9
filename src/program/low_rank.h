// The layout of the two factors of a LoRA update, which are weights whose role is `low_rank`.
//
// Such a weight has a column for each rank. A is transposed, so that it has a row for each input,
// as B has for each output. The formats of weight_format.h would pad a rank of 16 to 32, and a step
// reads the factors of every adapter in its batch. So a panel here has no padding:
//   scales    16 words, each with the bfloat16 of row i in its low half and of row i + 16 above
//   elements  [column][32 rows], as floats, half floats or signed bytes, by the format's bits
// A weight is its element times its row's scale. Beside floats, the scales are powers of two.
#pragma once
#include <cstddef>
#include <span>

#include "program/ops.h"
#include "program/weight.h"

namespace plait::program {

inline constexpr int kMaxLoraRank = 512;

// A factor is as precise as the matrix that it updates, but has at least 8 bits.
constexpr WeightFormat low_rank_format(const WeightFormat& updated) {
  return updated.is_float() ? updated : kQ8;
}

// Packs up to kPanelRows rows of `factor.columns` finite floats into a panel that holds zeros.
void write_low_rank_panel(const Weight& factor, std::span<const float> rows, std::byte* panel);

float low_rank_scale(const std::byte* panel, int row);
float low_rank_element(const Weight& factor, const std::byte* panel, int row, int column);

// Returns null if the adapter has no update among these.
const LowRankUpdate* find_update(std::span<const LowRankUpdate> updates, int adapter);

}  // namespace plait::program
