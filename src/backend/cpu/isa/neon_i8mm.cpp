// The kernels for 64-bit Arm with int8 matrix multiplication: Neoverse V1 and N2, Cortex-A710,
// Apple's M2, and later.
//
// smmla multiplies 8 quants of each of two tokens by those of each of two rows, which is twice the
// work of sdot. It needs tokens in pairs, so only the GEMM path uses it.
#include "backend/cpu/isa/target.h"
#include "base/machine.h"

#ifdef __aarch64__
#include <arm_neon.h>

#define PLAIT_ISA neon_i8mm
#ifdef __clang__
PLAIT_BEGIN_TARGET("dotprod,i8mm")
#else
PLAIT_BEGIN_TARGET("arch=armv8.2-a+dotprod+i8mm")
#endif
#include "backend/cpu/isa/neon_dot.h"
// The kernels need the definitions above.
#include "backend/cpu/kernels/block_dot.h"

namespace plait::backend::cpu::neon_i8mm {

inline constexpr int kOctets = kQuads / 2;  // An octet is eight consecutive columns.

// Signed levels, each vector an octet of two rows.
template <QuantKind kind, int vectors>
struct PairedQuants {
  int8x16_t octets[vectors][kOctets][2];

  PLAIT_INLINE PairedQuants(const BlockReader& reader, const std::byte* planes) {
    const PackedQuants<kind, vectors> packed{reader, planes};
    const uint8x16_t zero_point = vdupq_n_u8(kind.has_offset ? 0 : 1 << (kind.level_bits() - 1));
    PLAIT_UNROLL
    for (int at = 0; at < vectors * kOctets; ++at) {
      const Words low = packed.at(at / kOctets, at % kOctets * 2);
      const Words high = packed.at(at / kOctets, at % kOctets * 2 + 1);
      int8x16_t* rows = octets[at / kOctets][at % kOctets];
      rows[0] = (int8x16_t)((uint8x16_t)vzip1q_u32(low, high) - zero_point);
      rows[1] = (int8x16_t)((uint8x16_t)vzip2q_u32(low, high) - zero_point);
    }
  }
};

// The blocks of a pair of tokens have their quants interleaved by octets: the first has both
// tokens' octets 0 and 1, and the second the rest. A last token without a partner stays as it is.
struct PairedInputs {
  ActivationBlock blocks[kChunkTokens];

  PLAIT_INLINE PairedInputs(const ActivationBlock* x, int tokens) {
    std::copy_n(x, tokens, blocks);
    for (int token = 0; token + 1 < tokens; token += 2) {
      PLAIT_UNROLL
      for (int half = 0; half < 2; ++half) {
        const auto first = (int64x2_t)vld1q_s8(&x[token].quants[16 * half]);
        const auto second = (int64x2_t)vld1q_s8(&x[token + 1].quants[16 * half]);
        vst1q_s8(&blocks[token + half].quants[0], (int8x16_t)vzip1q_s64(first, second));
        vst1q_s8(&blocks[token + half].quants[16], (int8x16_t)vzip2q_s64(first, second));
      }
    }
  }
};

template <int tokens>
PLAIT_INLINE int8x16_t octet_of_pair(const ActivationBlock* x, int octet) {
  if constexpr (tokens > 1) return vld1q_s8(&x[octet / 2].quants[octet % 2 * 16]);
  const int8x8_t alone = vld1_s8(&x->quants[8 * octet]);
  return vcombine_s8(alone, alone);
}

template <QuantKind kind, int vectors, int tokens>
PLAIT_INLINE void sum_group(const PairedQuants<kind, vectors>& quants, const ActivationBlock* x,
                            int group, Ints (&sums)[vectors][tokens]) {
  constexpr int kGroupOctets = kOctets / kind.groups;
  PLAIT_UNROLL
  for (int token = 0; token < tokens; token += 2) {
    int32x4_t squares[vectors][2] = {};  // Each is two tokens by two rows.
    PLAIT_UNROLL
    for (int step = 0; step < kGroupOctets; ++step) {
      const int octet = group * kGroupOctets + step;
      const int8x16_t inputs = octet_of_pair<tokens>(x + token, octet);
      PLAIT_UNROLL
      for (int at = 0; at < 2 * vectors; ++at) {
        int32x4_t& square = squares[at / 2][at % 2];
        square = vmmlaq_s32(square, inputs, quants.octets[at / 2][octet][at % 2]);
      }
    }
    PLAIT_UNROLL
    for (int vector = 0; vector < vectors; ++vector) {
      const auto upper = (int64x2_t)squares[vector][0];
      const auto lower = (int64x2_t)squares[vector][1];
      sums[vector][token] = (Ints)vzip1q_s64(upper, lower);
      if constexpr (tokens > 1) sums[vector][token + 1] = (Ints)vzip2q_s64(upper, lower);
    }
  }
}

template <QuantKind kind>
requires true struct GemmTile<kind> {
  static constexpr int kVectors = 2;
  static constexpr int kTokens = 2;
  using Quants = PairedQuants<kind, kVectors>;
  using Inputs = PairedInputs;
};

}  // namespace plait::backend::cpu::neon_i8mm

#include "backend/cpu/kernels/all.h"
PLAIT_END_TARGET
#endif

const plait::backend::cpu::Kernels* plait::backend::cpu::neon_i8mm_kernels() {
#ifdef __aarch64__
  if (has_arm_dot_product() && has_arm_i8mm()) return &neon_i8mm::kKernels;
#endif
  return nullptr;
}
