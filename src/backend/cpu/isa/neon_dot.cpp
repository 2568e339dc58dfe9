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
#include "backend/cpu/isa/neon_dot.h"
#include "backend/cpu/kernels/all.h"
PLAIT_END_TARGET
#endif

const plait::backend::cpu::Kernels* plait::backend::cpu::neon_dot_kernels() {
#ifdef __aarch64__
  if (has_arm_dot_product()) return &neon_dot::kKernels;
#endif
  return nullptr;
}
