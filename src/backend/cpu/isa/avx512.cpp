// The kernels for x86-64 with AVX-512 VNNI.
#include "backend/cpu/isa/target.h"

#ifdef __x86_64__
#pragma GCC diagnostic ignored "-Wuninitialized"  // GCC 12 trips on its own undefined vectors.
#include <immintrin.h>

#define PLAIT_ISA avx512
PLAIT_BEGIN_TARGET("avx2,fma,f16c,avx512f,avx512bw,avx512dq,avx512vl,avx512vnni")
#include "backend/cpu/isa/avx512.h"
#include "backend/cpu/kernels/all.h"
PLAIT_END_TARGET
#endif

const plait::backend::cpu::Kernels* plait::backend::cpu::avx512_kernels() {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512vnni") && __builtin_cpu_supports("avx512bw") &&
      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl")) {
    return &avx512::kKernels;
  }
#endif
  return nullptr;
}
