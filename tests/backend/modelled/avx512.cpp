#include "backend/cpu/isa/target.h"
#include "backend/modelled/modelled.h"

#ifdef __x86_64__
#include <immintrin.h>

#define PLAIT_ISA modelled_avx512
PLAIT_BEGIN_TARGET("avx2,fma,f16c")

// These hide the real intrinsics from the kernels.
namespace plait::backend::cpu::PLAIT_ISA {
#undef _mm512_cvtps_ph
#undef _mm512_i32gather_epi32

template <class Vector, class Lane>
Vector by_lane(Lane lane) {
  Vector result{};
  for (size_t at = 0; at < sizeof(result) / sizeof(result[0]); ++at) result[at] = lane(at);
  return result;
}

__m512 _mm512_set1_ps(float x) {
  return by_lane<__m512>([&](size_t) { return x; });
}
__m512 _mm512_fmadd_ps(__m512 a, __m512 b, __m512 c) {
  return by_lane<__m512>([&](size_t at) { return __builtin_fmaf(a[at], b[at], c[at]); });
}
__m512 _mm512_max_ps(__m512 a, __m512 b) {
  return by_lane<__m512>([&](size_t at) { return a[at] > b[at] ? a[at] : b[at]; });
}
__m512 _mm512_min_ps(__m512 a, __m512 b) {
  return by_lane<__m512>([&](size_t at) { return a[at] < b[at] ? a[at] : b[at]; });
}
__m512 _mm512_cvtph_ps(__m256i a) {
  return by_lane<__m512>([&](size_t at) { return to_float(Half(((__v16hu)a)[at])); });
}
__m256i _mm512_cvtps_ph(__m512 a, int rounding) {
  PLAIT_CHECK(rounding == _MM_FROUND_TO_NEAREST_INT);
  return (__m256i)by_lane<__v16hu>([&](size_t at) { return std::uint16_t(to_half(a[at])); });
}
__m512i _mm512_i32gather_epi32(__m512i indices, const std::uint32_t* from, int scale) {
  PLAIT_CHECK(scale == sizeof(*from));
  return (__m512i)by_lane<__v16su>([&](size_t at) { return from[((__v16si)indices)[at]]; });
}
__m512i _mm512_shuffle_epi8(__m512i a, __m512i b) {
  return (__m512i)by_lane<__v64qu>([&](size_t at) {
    const int index = ((__v64qu)b)[at];
    return index >= 0x80 ? 0 : ((__v64qu)a)[at / 16 * 16 + index % 16];
  });
}
__m512i _mm512_cvtepi8_epi32(__m128i a) {
  return (__m512i)by_lane<__v16si>([&](size_t at) { return int{((__v16qs)a)[at]}; });
}
__m128i _mm512_cvtepi32_epi8(__m512i a) {
  return (__m128i)by_lane<__v16qu>([&](size_t at) { return ((__v16su)a)[at] & 0xFF; });
}
__m512i _mm512_dpbusd_epi32(__m512i sums, __m512i a, __m512i b) {
  model_dpbusd(16, &sums, &a, &b);
  return sums;
}

}  // namespace plait::backend::cpu::PLAIT_ISA

#include "backend/cpu/isa/avx512.h"
#include "backend/cpu/kernels/all.h"
PLAIT_END_TARGET
#endif

const plait::backend::cpu::Kernels* plait::backend::cpu::modelled_avx512_kernels() {
#ifdef __x86_64__
  if (avx2_kernels() != nullptr) return &modelled_avx512::kKernels;
#endif
  return nullptr;
}
