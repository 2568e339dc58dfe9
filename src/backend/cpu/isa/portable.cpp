// The kernels for any CPU. This file also documents what an instruction set has to define.
#include "backend/cpu/isa/target.h"

#define PLAIT_ISA portable

namespace plait::backend::cpu::portable {

inline constexpr int kLanes = 4;
inline constexpr int kAccumulators = 12;  // Vectors of sums that can stay in registers.
inline constexpr int kCodeVectors = 1;    // Vectors of rows whose unpacked block fits there.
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
PLAIT_INLINE Floats load(const std::int8_t* from) {
  return by_lane<Floats>([&](int at) { return static_cast<float>(from[at]); });
}
PLAIT_INLINE void store(Half* to, Floats x) {
  for (int at = 0; at < kLanes; ++at) to[at] = to_half(x[at]);
}
PLAIT_INLINE void store_low_bytes(std::int8_t* to, Words x) {
  for (int at = 0; at < kLanes; ++at) to[at] = static_cast<std::int8_t>(x[at]);
}

// For each lane: `start` plus the products of `quads` times four unsigned weight codes with the
// activation codes. With 8 bits there is no offset, so `start` always cancels a zero code of 128.
template <int bits, int quads>
PLAIT_INLINE Ints dot(const Words* weights, const std::int8_t* codes, std::int32_t start) {
  Ints sums = Ints{} + start;
  for (int at = 0; at < 4 * quads; ++at) {
    sums += (Ints)(weights[at / 4] >> at % 4 * 8 & 0xFF) * codes[at];
  }
  return sums;
}

}  // namespace plait::backend::cpu::portable

#include "backend/cpu/kernels/all.h"

const plait::backend::cpu::Kernels* plait::backend::cpu::portable_kernels() {
  return &portable::kKernels;
}
