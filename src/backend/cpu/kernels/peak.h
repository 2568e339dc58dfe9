// The fastest that an instruction set multiplies integers: no unpacking, scales or weights to read.
#pragma once
#include "backend/cpu/kernels/codes.h"

namespace plait::backend::cpu::PLAIT_ISA {

struct CodesInRegisters {
  static constexpr int kVectors = 2;
  Words codes[kVectors];

  PLAIT_INLINE Words at(int vector, int /*quad*/) const { return codes[vector]; }
};

inline std::int64_t multiply_at_peak(int rounds) {
  constexpr int kVectors = CodesInRegisters::kVectors;
  constexpr int kTokens = kNarrowQuads<4> != 0 ? 2 : kAccumulators / kVectors;
  ActivationBlock inputs[kTokens] = {};
  CodesInRegisters weights{};
  Ints sums[kVectors][kTokens] = {};
  // The empty statements hide the operands from the compiler, and make it keep the result.
  asm volatile("" : "+m"(weights));
  for (int round = 0; round < rounds; ++round) {
    asm volatile("" : "+m"(inputs));
    add_quads<4, kQuads>(weights, inputs, 0, sums);
  }
  Ints total{};
  PLAIT_UNROLL
  for (int at = 0; at < kVectors * kTokens; ++at) total += sums[at % kVectors][at / kVectors];
  asm volatile("" : "+m"(total));
  return std::int64_t{rounds} * kVectors * kTokens * kLanes * kBlockColumns;
}

}  // namespace plait::backend::cpu::PLAIT_ISA
