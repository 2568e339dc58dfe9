// The vector operations of SIMD128. portable.cpp and wasm_tiles.h explain each definition.
//
// It cannot multiply bytes, and its dot product of 16-bit pairs takes three instructions on Arm. So
// quads are divided into their even and odd bytes, which are multiplied and summed in 16 bits.
#pragma once
#include "backend/cpu/isa/wasm_vectors.h"

namespace plait::backend::cpu::PLAIT_ISA {

inline constexpr bool kNarrowSums = true;

// It has no FMA, and rounding only once without one is too slow.
PLAIT_INLINE Floats fma(Floats a, Floats b, Floats c) { return a * b + c; }
PLAIT_INLINE Words shuffle_bytes(Words table, Words indices) {
  return (Words)wasm_i8x16_swizzle((Ints)table, (Ints)indices);
}
PLAIT_INLINE Ints widen(Ints sums) { return wasm_i32x4_extadd_pairwise_i16x8(sums); }

PLAIT_INLINE Operand<2> even_and_odd(Ints bytes) {
  return {wasm_i16x8_shr(wasm_i16x8_shl(bytes, 8), 8), wasm_i16x8_shr(bytes, 8)};
}

// Below 8 bits, each even weight keeps the odd one above it. The odd input makes up for that.
template <int bits>
PLAIT_INLINE Operand<2> weight_operand(Words quants) {
  if constexpr (bits == 8) return even_and_odd((Ints)(quants ^ kInEachLane<0x80808080>));
  return {(Ints)quants, wasm_u16x8_shr((Ints)quants, 8)};
}
template <int bits>
PLAIT_INLINE Operand<2> input_operand(Ints quants) {
  Operand<2> inputs = even_and_odd(quants);
  if (bits < 8) inputs.parts[1] = wasm_i16x8_sub(inputs.parts[1], wasm_i16x8_shl(quants, 8));
  return inputs;
}

PLAIT_INLINE Ints add_products(Ints sums, Operand<2> weights, Operand<2> inputs) {
  sums = wasm_i16x8_add(sums, wasm_i16x8_mul(weights.parts[0], inputs.parts[0]));
  return wasm_i16x8_add(sums, wasm_i16x8_mul(weights.parts[1], inputs.parts[1]));
}
PLAIT_INLINE Ints shortfall(Operand<2> /*inputs*/) { return Ints{}; }

template <int bits>
PLAIT_INLINE Ints add_dot(Ints sums, Words weights, InputQuad inputs) {
  return add_products(sums, weight_operand<bits>(weights),
                      input_operand<bits>((Ints)(Words{} + inputs.word())));
}

}  // namespace plait::backend::cpu::PLAIT_ISA
