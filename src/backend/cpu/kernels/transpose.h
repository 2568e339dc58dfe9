// Latent attention stores its values once, and scores them as it does keys. These copy a KV split's
// values into the layout of keys, which costs little beside the work of all the heads that read it.
#pragma once
#include "backend/cpu/kernels/softmax.h"

namespace plait::backend::cpu::PLAIT_ISA {

using ByteRow = std::uint8_t __attribute__((vector_size(16)));
using HalfRow = std::uint16_t __attribute__((vector_size(16)));
using FloatRow = std::uint32_t __attribute__((vector_size(16)));

// Interleaves the lanes of two rows, into two.
PLAIT_INLINE void zip(HalfRow a, HalfRow b, HalfRow* out) {
  out[0] = __builtin_shufflevector(a, b, 0, 8, 1, 9, 2, 10, 3, 11);
  out[1] = __builtin_shufflevector(a, b, 4, 12, 5, 13, 6, 14, 7, 15);
}
PLAIT_INLINE void zip(FloatRow a, FloatRow b, FloatRow* out) {
  out[0] = __builtin_shufflevector(a, b, 0, 4, 1, 5);
  out[1] = __builtin_shufflevector(a, b, 2, 6, 3, 7);
}

// Takes squares of `side` tokens and dimensions. Zipping a square's halves log2(side) times
// transposes it.
template <class Row, int side>
void transpose_floats(const std::byte* values, int stride, std::byte* out) {
  constexpr int kElement = sizeof(Row) / side;
  for (int square = 0; square < stride / side * (kPageTokens / side); ++square) {
    const int token = square % (kPageTokens / side) * side;
    const int dimension = square / (kPageTokens / side) * side;
    Row rows[side];
    PLAIT_UNROLL
    for (int at = 0; at < side; ++at) {
      std::memcpy(&rows[at], values + ((token + at) * stride + dimension) * kElement, sizeof(Row));
    }
    PLAIT_UNROLL
    for (int round = 0; round < (side == 8 ? 3 : 2); ++round) {
      Row zipped[side];
      PLAIT_UNROLL
      for (int at = 0; at < side / 2; ++at) zip(rows[at], rows[at + side / 2], zipped + 2 * at);
      std::memcpy(rows, zipped, sizeof(rows));
    }
    PLAIT_UNROLL
    for (int at = 0; at < side; ++at) {
      std::memcpy(out + ((dimension + at) * kPageTokens + token) * kElement, &rows[at],
                  sizeof(Row));
    }
  }
}

// In both layouts of q8, four tokens of four dimensions are neighbours.
inline void transpose_quants(const std::byte* values, int stride, std::byte* out) {
  for (int dimension = 0; dimension < stride; dimension += 4) {
    for (int token = 0; token < kPageTokens; token += 4) {
      ByteRow x;
      std::memcpy(&x, values + token * stride + dimension * 4, sizeof(x));
      x = __builtin_shufflevector(x, x, 0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
      std::memcpy(out + dimension * kPageTokens + token * 4, &x, sizeof(x));
    }
  }
}

inline void transpose_values(const SplitAttention& split) {
  const HeadLayout& layout = split.layout;
  const auto transpose = layout.type == CacheType::q8    ? transpose_quants
                         : layout.type == CacheType::f16 ? transpose_floats<HalfRow, 8>
                                                         : transpose_floats<FloatRow, 4>;
  const Range seen = union_of(split.visible);
  for (int page = seen.first / kPageTokens; page * kPageTokens < seen.end; ++page) {
    transpose(split.pages[page] + layout.values_at(), layout.value_stride(),
              split.transposed + page * layout.transposed_bytes());
  }
}

// What one pass of scoring reads: the keys, or the transposed values.
struct Scored {
  Scored(const SplitAttention& split, bool values)
      : pages(split.pages),
        size(values ? split.layout.value_size : split.layout.key_size),
        query_at(values ? split.layout.latent_query_at() : 0),
        are_values(values) {
    for (int page = 0; values && page < kSplitPages; ++page) {
      pages[page] = split.transposed + page * split.layout.transposed_bytes();
    }
  }

  SplitPages pages;
  int size;
  int query_at;
  bool are_values;  // Their scores are added to those of the keys.
};

}  // namespace plait::backend::cpu::PLAIT_ISA
