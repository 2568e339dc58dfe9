// The vector operations of Arm's dot product extension. portable.cpp explains each definition.
#pragma once
#include "backend/cpu/isa/neon_vectors.h"

namespace plait::backend::cpu::PLAIT_ISA {

inline constexpr int kQuantVectors = 2;
inline constexpr int kFewTokens = 4;

inline constexpr bool kNarrowSums = false;

template <int bits>
PLAIT_INLINE Ints add_dot(Ints sums, Words weights, InputQuad inputs) {
  const int8x16_t w = signed_quants<bits>(weights);
  int8x16_t x;  // One load holds four quads, each in a lane.
  std::memcpy(&x, inputs.quants + inputs.index / 4 * 16, sizeof(x));
  switch (inputs.index % 4) {  // This is a constant once the caller's loop is unrolled.
    case 0:
      return vdotq_laneq_s32(sums, w, x, 0);
    case 1:
      return vdotq_laneq_s32(sums, w, x, 1);
    case 2:
      return vdotq_laneq_s32(sums, w, x, 2);
    default:
      return vdotq_laneq_s32(sums, w, x, 3);
  }
}
PLAIT_INLINE Ints widen(Ints sums) { return sums; }

}  // namespace plait::backend::cpu::PLAIT_ISA
