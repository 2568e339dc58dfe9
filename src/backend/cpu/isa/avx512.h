// The vector operations of AVX-512 VNNI. portable.cpp explains each definition. The tests also
// include this, over a model of each intrinsic.
#pragma once
#include "backend/cpu/isa/target.h"

namespace plait::backend::cpu::PLAIT_ISA {

inline constexpr int kLanes = 16;
inline constexpr int kAccumulators = 24;
inline constexpr int kQuantVectors = 2;
inline constexpr int kFewTokens = 4;
inline constexpr int kPanelsAtOnce = 8;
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
PLAIT_INLINE Ints load_ints(const std::int8_t* from) {
  return (Ints)_mm512_cvtepi8_epi32(_mm_loadu_si128(reinterpret_cast<const __m128i*>(from)));
}
PLAIT_INLINE Words gather(const std::uint32_t* from, Words indices) {
  return (Words)_mm512_i32gather_epi32((__m512i)indices, from, 4);
}
PLAIT_INLINE Words shuffle_bytes(Words table, Words indices) {
  return (Words)_mm512_shuffle_epi8((__m512i)table, (__m512i)indices);
}
PLAIT_INLINE void store(Half* to, Floats x) {
  _mm256_storeu_si256(reinterpret_cast<__m256i*>(to),
                      _mm512_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT));
}
PLAIT_INLINE void store_low_bytes(std::int8_t* to, Words x) {
  _mm_storeu_si128(reinterpret_cast<__m128i*>(to), _mm512_cvtepi32_epi8((__m512i)x));
}

inline constexpr bool kNarrowSums = false;
inline constexpr bool kSignedQuants = false;

template <int bits>
PLAIT_INLINE Ints add_dot(Ints sums, Words weights, InputQuad inputs) {
  return (Ints)_mm512_dpbusd_epi32((__m512i)sums, (__m512i)weights,
                                   (__m512i)(Words{} + inputs.word()));
}
PLAIT_INLINE Ints widen(Ints sums) { return sums; }
PLAIT_INLINE void pin(Ints& /*sums*/) {}

}  // namespace plait::backend::cpu::PLAIT_ISA
