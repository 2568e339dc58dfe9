// The vector operations of relaxed SIMD, for either value of kNarrowSums. portable.cpp and
// wasm_tiles.h explain each definition.
//
// Its dot product is defined only if the second operand has 7 bits, since x86 takes that one as
// unsigned and Arm as signed.
#pragma once
#include "backend/cpu/isa/wasm_vectors.h"

namespace plait::backend::cpu {
Kernels with_narrow_sums(Kernels kernels);
}

namespace plait::backend::cpu::PLAIT_ISA {

// It is fused if the CPU has FMA.
PLAIT_INLINE Floats fma(Floats a, Floats b, Floats c) {
  return __builtin_wasm_relaxed_madd_f32x4(a, b, c);
}
PLAIT_INLINE Words shuffle_bytes(Words table, Words indices) {
  return (Words)wasm_i8x16_relaxed_swizzle((Ints)table, (Ints)indices);
}
PLAIT_INLINE Ints dot(Ints signed_bytes, Ints seven_bits, Ints sums) {
  return kNarrowSums
             ? wasm_i16x8_add(sums, wasm_i16x8_relaxed_dot_i8x16_i7x16(signed_bytes, seven_bits))
             : wasm_i32x4_relaxed_dot_i8x16_i7x16_add(signed_bytes, seven_bits, sums);
}
PLAIT_INLINE Ints widen(Ints sums) {
  return kNarrowSums ? wasm_i32x4_extadd_pairwise_i16x8(sums) : sums;
}

template <int bits>
PLAIT_INLINE Operand<1> weight_operand(Words quants) {
  return {(Ints)quants};
}

// At 8 bits the input's magnitude is the 7-bit operand, and its sign moves to the weight. Negating
// a weight could overflow, so it is inverted, which gives one less. The same exclusive or subtracts
// the zero point.
template <int bits>
PLAIT_INLINE auto input_operand(Ints quants) {
  if constexpr (bits < 8) {
    return Operand<1>{quants};
  } else {
    const Ints magnitudes = wasm_i8x16_abs(quants);
    const Ints is_negative = wasm_i8x16_ne(quants, magnitudes);
    return Operand<2>{magnitudes, is_negative ^ (Ints)kInEachLane<0x80808080>};
  }
}

PLAIT_INLINE Ints add_products(Ints sums, Operand<1> weights, Operand<1> inputs) {
  return dot(inputs.parts[0], weights.parts[0], sums);
}
PLAIT_INLINE Ints add_products(Ints sums, Operand<1> weights, Operand<2> inputs) {
  return dot(weights.parts[0] ^ inputs.parts[1], inputs.parts[0], sums);
}

// Inverting the weights leaves the sums short by the magnitudes of the negative inputs.
PLAIT_INLINE Ints shortfall(Operand<2> inputs) {
  return -widen(add_products(Ints{}, {(Ints)kInEachLane<0x80808080>}, inputs));
}

// Attention has one vector of cached quants for several queries, so it divides the quants instead.
template <int bits>
PLAIT_INLINE Ints add_dot(Ints sums, Words weights, InputQuad inputs) {
  const auto x = (Ints)(Words{} + inputs.word());
  static_assert(bits < 8 || !kNarrowSums);
  if constexpr (bits < 8) return dot(x, (Ints)weights, sums);
  const auto is_negative = (Ints)(~weights >> 7 & kInEachLane<0x01010101>);
  return dot(x, (Ints)(weights & kInEachLane<0x7F7F7F7F>), sums) -
         (dot(x, is_negative, Ints{}) << 7);
}

}  // namespace plait::backend::cpu::PLAIT_ISA
