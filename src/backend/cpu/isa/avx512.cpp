// The kernels for x86-64 with AVX-512 VNNI. portable.cpp explains each definition.
#include "backend/cpu/isa/target.h"

#ifdef __x86_64__
#pragma GCC diagnostic ignored "-Wuninitialized"  // GCC 12 trips on its own undefined vectors.
#include <immintrin.h>

#define PLAIT_ISA avx512
PLAIT_BEGIN_TARGET("avx2,fma,f16c,avx512f,avx512bw,avx512dq,avx512vl,avx512vnni")

namespace plait::backend::cpu::avx512 {

inline constexpr int kLanes = 16;
inline constexpr int kAccumulators = 24;
inline constexpr int kCodeVectors = 2;
inline constexpr int kFewTokens = 0;
inline constexpr int kPanelStreams = 8;
using Floats = float __attribute__((vector_size(64)));
using Ints = std::int32_t __attribute__((vector_size(64)));
using Words = std::uint32_t __attribute__((vector_size(64)));

PLAIT_INLINE Floats splat(float x) { return _mm512_set1_ps(x); }
PLAIT_INLINE Floats fma(Floats a, Floats b, Floats c) { return _mm512_fmadd_ps(a, b, c); }
PLAIT_INLINE Floats max(Floats a, Floats b) { return _mm512_max_ps(a, b); }
PLAIT_INLINE Floats min(Floats a, Floats b) { return _mm512_min_ps(a, b); }

PLAIT_INLINE Floats load(const Half* from) {
  return _mm512_cvtph_ps(_mm256_loadu_si256(reinterpret_cast<const __m256i*>(from)));
}
PLAIT_INLINE Floats load(const std::int8_t* from) {
  const __m128i bytes = _mm_loadu_si128(reinterpret_cast<const __m128i*>(from));
  return _mm512_cvtepi32_ps(_mm512_cvtepi8_epi32(bytes));
}
PLAIT_INLINE void store(Half* to, Floats x) {
  _mm256_storeu_si256(reinterpret_cast<__m256i*>(to),
                      _mm512_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT));
}
PLAIT_INLINE void store_low_bytes(std::int8_t* to, Words x) {
  _mm_storeu_si128(reinterpret_cast<__m128i*>(to), _mm512_cvtepi32_epi8((__m512i)x));
}

template <int bits>
inline constexpr int kNarrowQuads = 0;
inline constexpr bool kSignedCodes = false;

template <int bits>
PLAIT_INLINE Ints add_products(Ints sums, Words weights, Words inputs) {
  return (Ints)_mm512_dpbusd_epi32((__m512i)sums, (__m512i)weights, (__m512i)inputs);
}
PLAIT_INLINE Ints widen(Ints sums) { return sums; }
PLAIT_INLINE void pin(Ints& /*sums*/) {}

}  // namespace plait::backend::cpu::avx512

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
