// The kernels for x86-64 with AVX-VNNI: AVX2 and a dot product, as on Intel's hybrid CPUs.
#include "backend/cpu/isa/target.h"

#ifdef __x86_64__
#include <cpuid.h>
#include <immintrin.h>

#define PLAIT_ISA avx_vnni
PLAIT_BEGIN_TARGET("avx2,fma,f16c,avxvnni")
#include "backend/cpu/isa/avx_vnni.h"
#include "backend/cpu/kernels/all.h"
PLAIT_END_TARGET
#endif

const plait::backend::cpu::Kernels* plait::backend::cpu::avx_vnni_kernels() {
#ifdef __x86_64__
  // Not every compiler's __builtin_cpu_supports knows this feature.
  unsigned features = 0;
  unsigned other = 0;
  __get_cpuid_count(7, 1, &features, &other, &other, &other);
  if (avx2_kernels() != nullptr && (features & bit_AVXVNNI) != 0) return &avx_vnni::kKernels;
#endif
  return nullptr;
}
