// The kernels for any CPU. This file also documents what an instruction set has to define.
#include "backend/cpu/isa/target.h"

#ifndef __wasm_simd128__  // A browser would download them, and never run them.
#define PLAIT_ISA portable

namespace plait::backend::cpu::portable {

inline constexpr int kLanes = 4;
inline constexpr int kAccumulators = 12;  // This many vectors of sums fit in registers.
inline constexpr int kQuantVectors = 1;   // This many vectors of rows are unpacked together.
inline constexpr int kFewTokens = 0;      // Each count of tokens up to this gets a GEMV of its own.
inline constexpr int kPanelsAtOnce = 4;   // This many panels are read side by side.
using Floats = float __attribute__((vector_size(16)));
using Ints = std::int32_t __attribute__((vector_size(16)));
using Words = std::uint32_t __attribute__((vector_size(16)));

template <class Vector, class Lane>
PLAIT_INLINE Vector by_lane(Lane lane) {
  return Vector{lane(0), lane(1), lane(2), lane(3)};
}

PLAIT_INLINE Floats splat(float x) { return Floats{x, x, x, x}; }
PLAIT_INLINE Floats fma(Floats a, Floats b, Floats c) {
  return by_lane<Floats>([&](int at) { return std::fma(a[at], b[at], c[at]); });
}
// These two give `b` if either is NaN.
PLAIT_INLINE Floats max(Floats a, Floats b) { return a > b ? a : b; }
PLAIT_INLINE Floats min(Floats a, Floats b) { return a < b ? a : b; }

PLAIT_INLINE Floats load(const Half* from) {
  return by_lane<Floats>([&](int at) { return to_float(from[at]); });
}
PLAIT_INLINE Ints load_ints(const std::int8_t* from) {
  return by_lane<Ints>([&](int at) { return std::int32_t{from[at]}; });
}
PLAIT_INLINE Words gather(const std::uint32_t* from, Words indices) {
  return by_lane<Words>([&](int at) { return from[indices[at]]; });
}
// Each byte of `indices` is below 16, and picks one of the same 16 bytes of `table`.
PLAIT_INLINE Words shuffle_bytes(Words table, Words indices) {
  using Bytes = std::uint8_t __attribute__((vector_size(16)));
  Bytes picked{};
  for (int at = 0; at < 16; ++at) picked[at] = ((Bytes)table)[((Bytes)indices)[at]];
  return (Words)picked;
}
PLAIT_INLINE void store(Half* to, Floats x) {
  for (int at = 0; at < kLanes; ++at) to[at] = to_half(x[at]);
}
PLAIT_INLINE void store_low_bytes(std::int8_t* to, Words x) {
  for (int at = 0; at < kLanes; ++at) to[at] = static_cast<std::int8_t>(x[at]);
}

// If true, add_dot() keeps two 16-bit sums in each lane, one for each half of a quad, and widen()
// adds them up.
inline constexpr bool kNarrowSums = false;
// If true, add_dot<8>() subtracts the zero point, 128, from each weight quant by itself.
inline constexpr bool kSignedQuants = false;

// Adds to each lane the dot product of its four unsigned weight quants and the four signed inputs.
template <int bits>
PLAIT_INLINE Ints add_dot(Ints sums, Words weights, InputQuad inputs) {
  for (int shift = 0; shift < 32; shift += 8) {
    sums += (Ints)(weights >> shift & 0xFF) * inputs.quants[4 * inputs.index + shift / 8];
  }
  return sums;
}
PLAIT_INLINE Ints widen(Ints sums) { return sums; }
// An instruction set can use this to fix the order in which sums are updated, where the compiler's
// own order runs out of registers.
PLAIT_INLINE void pin(Ints& /*sums*/) {}

}  // namespace plait::backend::cpu::portable

#include "backend/cpu/kernels/all.h"
#endif

const plait::backend::cpu::Kernels* plait::backend::cpu::portable_kernels() {
#ifdef __wasm_simd128__
  return nullptr;
#else
  return &portable::kKernels;
#endif
}
