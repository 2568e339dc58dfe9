// What the two NEON instruction sets have in common. portable.cpp explains each definition.
#pragma once
#include "backend/cpu/isa/target.h"

namespace plait::backend::cpu::PLAIT_ISA {

inline constexpr int kLanes = 4;
inline constexpr int kAccumulators = 24;
inline constexpr int kPanelsAtOnce = 4;
inline constexpr bool kSignedQuants = true;
using Floats = float __attribute__((vector_size(16)));
using Ints = std::int32_t __attribute__((vector_size(16)));
using Words = std::uint32_t __attribute__((vector_size(16)));

PLAIT_INLINE Floats splat(float x) { return vdupq_n_f32(x); }
PLAIT_INLINE Floats fma(Floats a, Floats b, Floats c) { return vfmaq_f32(c, a, b); }
// Neither fmax nor fmaxnm will do: the first always gives the NaN, and the second never.
PLAIT_INLINE Floats max(Floats a, Floats b) { return a > b ? a : b; }
PLAIT_INLINE Floats min(Floats a, Floats b) { return a < b ? a : b; }

PLAIT_INLINE Floats load(const Half* from) {
  float16x4_t halves;
  std::memcpy(&halves, from, sizeof(halves));
  return vcvt_f32_f16(halves);
}
PLAIT_INLINE Ints load_ints(const std::int8_t* from) {
  std::int32_t four = 0;
  std::memcpy(&four, from, sizeof(four));
  return vmovl_s16(vget_low_s16(vmovl_s8((int8x8_t)vdup_n_s32(four))));
}
PLAIT_INLINE Words gather(const std::uint32_t* from, Words indices) {
  return Words{from[indices[0]], from[indices[1]], from[indices[2]], from[indices[3]]};
}
PLAIT_INLINE Words shuffle_bytes(Words table, Words indices) {
  return (Words)vqtbl1q_u8((uint8x16_t)table, (uint8x16_t)indices);
}
PLAIT_INLINE void store(Half* to, Floats x) {
  const float16x4_t halves = vcvt_f16_f32(x);
  std::memcpy(to, &halves, sizeof(halves));
}
PLAIT_INLINE void store_low_bytes(std::int8_t* to, Words x) {
  const uint16x4_t halves = vmovn_u32(x);
  const std::uint32_t four = ((uint32x2_t)vmovn_u16(vcombine_u16(halves, halves)))[0];
  std::memcpy(to, &four, sizeof(four));
}

// Quants of fewer than 8 bits fit a signed byte as they are.
template <int bits>
PLAIT_INLINE int8x16_t signed_quants(Words weights) {
  return (int8x16_t)(bits == 8 ? weights ^ 0x80808080U : weights);
}

PLAIT_INLINE void pin(Ints& sums) { asm volatile("" : "+w"(sums)); }

}  // namespace plait::backend::cpu::PLAIT_ISA
