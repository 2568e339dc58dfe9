#include "backend/cpu/isa/target.h"
#include "backend/modelled/modelled.h"

#ifdef __x86_64__
#include <immintrin.h>

#define PLAIT_ISA modelled_avx_vnni
PLAIT_BEGIN_TARGET("avx2,fma,f16c")

// This hides the real intrinsic from the kernels.
namespace plait::backend::cpu::PLAIT_ISA {
#undef _mm256_dpbusd_avx_epi32
[[gnu::noinline]] __m256i _mm256_dpbusd_avx_epi32(__m256i sums, __m256i a, __m256i b) {
  model_dpbusd(8, &sums, &a, &b);
  return sums;
}
}  // namespace plait::backend::cpu::PLAIT_ISA

#include "backend/cpu/isa/avx_vnni.h"
#include "backend/cpu/kernels/all.h"
PLAIT_END_TARGET
#endif

const plait::backend::cpu::Kernels* plait::backend::cpu::modelled_avx_vnni_kernels() {
#ifdef __x86_64__
  if (avx2_kernels() != nullptr) return &modelled_avx_vnni::kKernels;
#endif
  return nullptr;
}
