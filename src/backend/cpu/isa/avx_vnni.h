// The vector operations of AVX-VNNI. The tests also include this, over a model of the instruction.
#pragma once
#include "backend/cpu/isa/avx2_vectors.h"

namespace plait::backend::cpu::PLAIT_ISA {

inline constexpr int kQuantVectors = 1;
inline constexpr int kFewTokens = 4;
inline constexpr int kPanelsAtOnce = 8;

inline constexpr bool kNarrowSums = false;
inline constexpr bool kSignedQuants = false;

template <int bits>
PLAIT_INLINE Ints add_dot(Ints sums, Words weights, InputQuad inputs) {
  return (Ints)_mm256_dpbusd_avx_epi32((__m256i)sums, (__m256i)weights,
                                       (__m256i)(Words{} + inputs.word()));
}
PLAIT_INLINE Ints widen(Ints sums) { return sums; }

}  // namespace plait::backend::cpu::PLAIT_ISA
