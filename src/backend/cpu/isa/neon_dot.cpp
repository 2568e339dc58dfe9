// The kernels for 64-bit Arm with the dot product extension: Cortex-A55, A75 and later.
#include "backend/cpu/isa/target.h"
#include "base/machine.h"

#ifdef __aarch64__
#include <arm_neon.h>

#define PLAIT_ISA neon_dot
#ifdef __clang__
PLAIT_BEGIN_TARGET("dotprod")
#else
PLAIT_BEGIN_TARGET("arch=armv8.2-a+dotprod")
#endif
#include "backend/cpu/isa/neon_vectors.h"

namespace plait::backend::cpu::neon_dot {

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

}  // namespace plait::backend::cpu::neon_dot

#include "backend/cpu/kernels/all.h"
PLAIT_END_TARGET
#endif

const plait::backend::cpu::Kernels* plait::backend::cpu::neon_dot_kernels() {
#ifdef __aarch64__
  if (has_arm_dot_product()) return &neon_dot::kKernels;
#endif
  return nullptr;
}
