// What AVX2 and AVX-VNNI have in common. portable.cpp explains each definition.
#pragma once
#include "backend/cpu/isa/target.h"

namespace plait::backend::cpu::PLAIT_ISA {

inline constexpr int kLanes = 8;
inline constexpr int kAccumulators = 12;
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
PLAIT_INLINE Ints load_ints(const std::int8_t* from) {
  return (Ints)_mm256_cvtepi8_epi32(_mm_loadu_si64(from));
}
PLAIT_INLINE Words gather(const std::uint32_t* from, Words indices) {
  return (Words)_mm256_i32gather_epi32(reinterpret_cast<const int*>(from), (__m256i)indices, 4);
}
PLAIT_INLINE Words shuffle_bytes(Words table, Words indices) {
  return (Words)_mm256_shuffle_epi8((__m256i)table, (__m256i)indices);
}
PLAIT_INLINE void store(Half* to, Floats x) {
  _mm_storeu_si128(reinterpret_cast<__m128i*>(to), _mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT));
}
PLAIT_INLINE void store_low_bytes(std::int8_t* to, Words x) {
  const __m256i halves = _mm256_shuffle_epi8((__m256i)x, _mm256_set1_epi32(0x0C080400));
  _mm_storeu_si64(
      to, _mm_unpacklo_epi32(_mm256_castsi256_si128(halves), _mm256_extracti128_si256(halves, 1)));
}

PLAIT_INLINE void pin(Ints& sums) { asm volatile("" : "+x"(sums)); }

}  // namespace plait::backend::cpu::PLAIT_ISA
