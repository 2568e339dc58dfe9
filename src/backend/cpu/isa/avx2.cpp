// The kernels for x86-64 with AVX2, FMA and F16C. portable.cpp explains each definition.
#include "backend/cpu/isa/target.h"

#ifdef __x86_64__
#include <immintrin.h>

#define PLAIT_ISA avx2
PLAIT_BEGIN_TARGET("avx2,fma,f16c")
#include "backend/cpu/isa/avx2_vectors.h"

namespace plait::backend::cpu::avx2 {

inline constexpr int kQuantVectors = 4;
inline constexpr int kFewTokens = 4;
inline constexpr int kPanelsAtOnce = 4;

inline constexpr bool kNarrowSums = true;
// At 8 bits even one pair of products overflows, unless the weight's sign moves to the input.
inline constexpr bool kSignedQuants = true;

template <int bits>
PLAIT_INLINE Ints add_dot(Ints sums, Words weights, InputQuad inputs) {
  auto w = (__m256i)weights;
  auto x = (__m256i)(Words{} + inputs.word());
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

}  // namespace plait::backend::cpu::avx2

#include "backend/cpu/isa/avx2_wide.h"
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
