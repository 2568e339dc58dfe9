// The kernels for x86-64 with AVX2, FMA and F16C. portable.cpp explains each definition.
#include "backend/cpu/isa/target.h"

#ifdef __x86_64__
#include <immintrin.h>

#define PLAIT_ISA avx2
PLAIT_BEGIN_TARGET("avx2,fma,f16c")

namespace plait::backend::cpu::avx2 {

inline constexpr int kLanes = 8;
inline constexpr int kAccumulators = 12;
inline constexpr int kCodeVectors = 1;
inline constexpr int kFewTokens = 4;
inline constexpr int kPanelStreams = 4;
using Floats = float __attribute__((vector_size(32)));
using Ints = std::int32_t __attribute__((vector_size(32)));
using Words = std::uint32_t __attribute__((vector_size(32)));

PLAIT_INLINE Floats splat(float x) { return _mm256_set1_ps(x); }
PLAIT_INLINE Floats fma(Floats a, Floats b, Floats c) { return _mm256_fmadd_ps(a, b, c); }
PLAIT_INLINE Floats max(Floats a, Floats b) { return _mm256_max_ps(a, b); }
PLAIT_INLINE Floats min(Floats a, Floats b) { return _mm256_min_ps(a, b); }

PLAIT_INLINE Floats load(const Half* from) {
  return _mm256_cvtph_ps(_mm_loadu_si128(reinterpret_cast<const __m128i*>(from)));
}
PLAIT_INLINE Floats load(const std::int8_t* from) {
  return _mm256_cvtepi32_ps(_mm256_cvtepi8_epi32(_mm_loadu_si64(from)));
}
PLAIT_INLINE void store(Half* to, Floats x) {
  _mm_storeu_si128(reinterpret_cast<__m128i*>(to), _mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT));
}
PLAIT_INLINE void store_low_bytes(std::int8_t* to, Words x) {
  const __m256i halves = _mm256_shuffle_epi8((__m256i)x, _mm256_set1_epi32(0x0C080400));
  _mm_storeu_si64(
      to, _mm_unpacklo_epi32(_mm256_castsi256_si128(halves), _mm256_extracti128_si256(halves, 1)));
}

// A pair of products is at most 2 * 127 * 15 at 4 bits, so 16 bits hold eight such pairs, four at 5
// bits and two at 6. At 8 bits even one overflows, unless the weight's sign moves to the input.
template <int bits>
inline constexpr int kNarrowQuads = bits == 8 ? 1 : 128 >> bits;
inline constexpr bool kSignedCodes = true;

template <int bits>
PLAIT_INLINE Ints add_products(Ints sums, Words weights, Words inputs) {
  auto w = (__m256i)weights;
  auto x = (__m256i)inputs;
  if constexpr (bits == 8) {
    w = (__m256i)(weights ^ 0x80808080U);
    x = _mm256_sign_epi8(x, w);
    w = _mm256_abs_epi8(w);
  }
  return (Ints)_mm256_add_epi16((__m256i)sums, _mm256_maddubs_epi16(w, x));
}
PLAIT_INLINE Ints widen(Ints sums) {
  return (Ints)_mm256_madd_epi16((__m256i)sums, _mm256_set1_epi16(1));
}
PLAIT_INLINE void pin(Ints& sums) { asm volatile("" : "+x"(sums)); }

}  // namespace plait::backend::cpu::avx2

#include "backend/cpu/kernels/all.h"
PLAIT_END_TARGET
#endif

const plait::backend::cpu::Kernels* plait::backend::cpu::avx2_kernels() {
#ifdef __x86_64__
  // Every CPU with AVX2 has F16C, which not every compiler can ask about.
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) return &avx2::kKernels;
#endif
  return nullptr;
}
