// Measures an instruction set's peak rate of integer multiply-adds, with no unpacking, scales or
// loads.
#pragma once
#include "backend/cpu/kernels/block_dot.h"

namespace plait::backend::cpu::PLAIT_ISA {

// The sums mean nothing, so narrow ones are never widened.
inline std::int64_t multiply_at_peak(int rounds) {
  constexpr int kTokens = kNarrowSums ? 4 : 6;  // These chains are enough to hide their latency.
  std::int8_t inputs[kTokens][kBlockColumns] = {};
  Words hidden[2] = {};
  // The empty statements hide the operands from the compiler, and make it keep the result.
  asm volatile("" : "+m"(hidden));
  const Words weights[2] = {hidden[0], hidden[1]};
  Ints sums[2 * kTokens] = {};
  for (int round = 0; round < rounds; ++round) {
    asm volatile("" : "+m"(inputs));
    PLAIT_UNROLL
    for (int quad = 0; quad < kQuads; ++quad) {
      PLAIT_UNROLL
      for (int at = 0; at < 2 * kTokens; ++at) {
        sums[at] = add_dot<4>(sums[at], weights[at % 2], {inputs[at / 2], quad});
        pin(sums[at]);
      }
    }
  }
  PLAIT_UNROLL
  for (int at = 0; at < 2 * kTokens; ++at) hidden[0] += (Words)sums[at];
  asm volatile("" : "+m"(hidden));
  return std::int64_t{rounds} * 2 * kTokens * kLanes * kBlockColumns;
}

}  // namespace plait::backend::cpu::PLAIT_ISA
