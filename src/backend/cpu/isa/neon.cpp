// The kernels for any 64-bit Arm CPU.
#include "backend/cpu/isa/target.h"

#ifdef __aarch64__
#include <arm_neon.h>

#define PLAIT_ISA neon
#include "backend/cpu/isa/neon_vectors.h"

namespace plait::backend::cpu::neon {

inline constexpr int kQuantVectors = 1;
inline constexpr int kFewTokens = 0;

inline constexpr bool kNarrowSums = true;

template <int bits>
PLAIT_INLINE Ints add_dot(Ints sums, Words weights, InputQuad inputs) {
  const int8x16_t w = signed_quants<bits>(weights);
  const auto x = (int8x16_t)vdupq_n_u32(inputs.word());
  const int16x8_t low = vmull_s8(vget_low_s8(w), vget_low_s8(x));
  return (Ints)((uint16x8_t)sums + (uint16x8_t)vpaddq_s16(low, vmull_high_s8(w, x)));
}
PLAIT_INLINE Ints widen(Ints sums) { return vpaddlq_s16((int16x8_t)sums); }

}  // namespace plait::backend::cpu::neon

#include "backend/cpu/kernels/all.h"
#endif

const plait::backend::cpu::Kernels* plait::backend::cpu::neon_kernels() {
#ifdef __aarch64__
  return &neon::kKernels;
#else
  return nullptr;
#endif
}
