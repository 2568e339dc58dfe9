// The kernels for any 64-bit Arm CPU.
#include "backend/cpu/isa/target.h"

#ifdef __aarch64__
#include <arm_neon.h>

#define PLAIT_ISA neon
#include "backend/cpu/isa/neon_vectors.h"

namespace plait::backend::cpu::neon {

inline constexpr int kCodeVectors = 2;
inline constexpr int kFewTokens = 0;

// As with AVX2, each 16-bit sum takes two products from every quad.
template <int bits>
inline constexpr int kNarrowQuads = bits == 8 ? 1 : 128 >> bits;

template <int bits>
PLAIT_INLINE Ints add_products(Ints sums, Words weights, InputQuad inputs) {
  // Every lane's first two codes, then every lane's last two. Tokens share this shuffle.
  const auto pairs = (int16x8_t)signed_codes<bits>(weights);
  const auto w = (int8x16_t)vuzp1q_s16(pairs, vrev32q_s16(pairs));
  const auto x = (int16x8_t)load_four_quads(inputs);
  const auto first = (int8x8_t)vdup_n_s16(x[inputs.index % 4 * 2]);
  const auto last = (int8x16_t)vdupq_n_s16(x[inputs.index % 4 * 2 + 1]);
  return (Ints)vmlal_high_s8(vmlal_s8((int16x8_t)sums, vget_low_s8(w), first), w, last);
}
PLAIT_INLINE Ints widen(Ints sums) { return vpaddlq_s16((int16x8_t)sums); }

}  // namespace plait::backend::cpu::neon

#include "backend/cpu/kernels/all.h"
#endif

const plait::backend::cpu::Kernels* plait::backend::cpu::neon_kernels() {
#ifdef __aarch64__
  return &neon::kKernels;
#else
  return nullptr;
#endif
}
