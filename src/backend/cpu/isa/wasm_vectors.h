// What relaxed SIMD and SIMD128 have in common. portable.cpp explains each definition.
#pragma once
#include <wasm_simd128.h>

#include "backend/cpu/isa/target.h"

namespace plait::backend::cpu::PLAIT_ISA {

inline constexpr int kLanes = 4;
inline constexpr int kAccumulators = 10;  // On x86, V8 has 15 registers, and constants need some.
inline constexpr int kQuantVectors = 4;
inline constexpr int kFewTokens = 1;
inline constexpr int kPanelsAtOnce = 4;
inline constexpr bool kSignedQuants = true;
inline constexpr bool kCanPrefetch = false;
using Floats = float __attribute__((vector_size(16)));
using Ints = std::int32_t __attribute__((vector_size(16)));
using Words = std::uint32_t __attribute__((vector_size(16)));

// V8 builds a vector constant from scalars wherever it is used, even in a loop. The compiler cannot
// tell that these never change, so it loads them instead.
template <std::uint32_t word>
inline Words kInEachLane = {word, word, word, word};  // NOLINT(readability-identifier-naming)

template <int exponent>
PLAIT_INLINE Floats power_of_two() {
  return (Floats)kInEachLane<(127 + exponent) << 23>;
}

PLAIT_INLINE Floats splat(float x) { return Floats{x, x, x, x}; }
PLAIT_INLINE Floats max(Floats a, Floats b) { return __builtin_wasm_pmax_f32x4(b, a); }
PLAIT_INLINE Floats min(Floats a, Floats b) { return __builtin_wasm_pmin_f32x4(b, a); }

// There is no instruction for half floats. A finite one's fields, moved to their places in a float,
// give its value over 2^112.
enum class CachedHalf : std::uint16_t {};
PLAIT_INLINE Floats load(const CachedHalf* from) {
  const Words fields = (Words)wasm_i32x4_load16x4(from) << 13 & kInEachLane<0x8FFFE000>;
  return (Floats)fields * power_of_two<112>();
}
// Infinities and NaNs come out of that as 2^16 or more, and only they overflow here.
PLAIT_INLINE Floats load(const Half* from) {
  return load(reinterpret_cast<const CachedHalf*>(from)) * power_of_two<112>() *
         power_of_two<-112>();
}
// This is to_half() on vectors.
PLAIT_INLINE void store(Half* to, Floats x) {
  const Ints magnitude = (Ints)x & 0x7FFFFFFF;
  const Ints subnormal = (Ints)((Floats)magnitude + 0.5F) - 0x3F000000;
  const Ints normal = (magnitude - (112 << 23) + 0xFFF + (magnitude >> 13 & 1)) >> 13;
  Ints halves = magnitude < 0x38800000 ? subnormal : wasm_i32x4_min(normal, Ints{} + 0x7C00);
  halves |= ((magnitude > 0x7F800000) & 0x200) | ((Ints)x >> 16 & 0x8000);
  wasm_v128_store64_lane(to, wasm_u16x8_narrow_i32x4(halves, halves), 0);
}

PLAIT_INLINE Ints load_ints(const std::int8_t* from) {
  return wasm_i32x4_extend_low_i16x8(wasm_i16x8_extend_low_i8x16(wasm_v128_load32_zero(from)));
}
PLAIT_INLINE Words gather(const std::uint32_t* from, Words indices) {
  return Words{from[indices[0]], from[indices[1]], from[indices[2]], from[indices[3]]};
}
PLAIT_INLINE void store_low_bytes(std::int8_t* to, Words x) {
  const auto bytes = (Ints)(x & kInEachLane<0xFF>);
  const Ints halves = wasm_u16x8_narrow_i32x4(bytes, bytes);
  wasm_v128_store32_lane(to, wasm_u8x16_narrow_i16x8(halves, halves), 0);
}

// The linker's optimizer would not see it. wasm_tiles.h fixes the order with loops.
PLAIT_INLINE void pin(Ints& /*sums*/) {}

// An address that the compiler cannot derive from a loop's counter. Only then does it put the
// constant offsets from it into the loads.
template <class Element>
PLAIT_INLINE Element* opaque(Element* address) {
  asm("" : "+r"(address));
  return address;
}

// Weight or input quants, in the form that add_products() takes. Each lane stands for one quad.
template <int count>
struct Operand {
  static constexpr int kParts = count;
  Ints parts[count];
};

}  // namespace plait::backend::cpu::PLAIT_ISA
