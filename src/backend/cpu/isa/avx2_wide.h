// AVX2's GEMM for 8-bit levels. Its byte multiplication saturates unless each input takes the sign
// of its weight, and that competes for the multipliers. So both sides are widened to 16 bits.
#pragma once
#include "backend/cpu/kernels/block_dot.h"

namespace plait::backend::cpu::avx2 {

// Splits each quad of signed bytes into two pairs: its even bytes, and its odd ones.
PLAIT_INLINE void widen_quads(Words quads, Ints* pairs) {
  pairs[0] = (Ints)_mm256_srai_epi16(_mm256_slli_epi16((__m256i)quads, 8), 8);
  pairs[1] = (Ints)_mm256_srai_epi16((__m256i)quads, 8);
}

template <QuantKind kind, int vectors>
struct WideQuants {
  Ints pairs[kQuads][vectors][2];

  PLAIT_INLINE WideQuants(const BlockReader& reader, const std::byte* planes) {
    PLAIT_UNROLL
    for (int at = 0; at < kQuads * vectors; ++at) {
      const Words quads =
          PackedQuants<kind, vectors>{reader, planes}.at(at % vectors, at / vectors);
      widen_quads(quads ^ 0x80 * kEachByte, pairs[at / vectors][at % vectors]);
    }
  }
};

// An ActivationBlock, with its quants in pairs.
struct WideBlock {
  Ints pairs[2];
  float scale;
};

template <QuantKind kind, int vectors, int tokens>
PLAIT_INLINE void sum_group(const WideQuants<kind, vectors>& quants, const WideBlock* x, int group,
                            Ints (&sums)[vectors][tokens]) {
  constexpr int kGroupQuads = kQuads / kind.groups;
  // This keeps both sides in memory, from which a broadcast costs no arithmetic.
  asm volatile("" : : "r"(&quants), "r"(x) : "memory");
  PLAIT_UNROLL
  for (int step = 0; step < 2 * kGroupQuads; ++step) {
    const int quad = group * kGroupQuads + step / 2;
    Ints weights[vectors];
    PLAIT_UNROLL
    for (int vector = 0; vector < vectors; ++vector) {
      weights[vector] = quants.pairs[quad][vector][step % 2];
      pin(weights[vector]);
    }
    PLAIT_UNROLL
    for (int token = 0; token < tokens; ++token) {
      const InputQuad pair{reinterpret_cast<const std::int8_t*>(&x[token].pairs[step % 2]), quad};
      const auto input = (__m256i)(Words{} + pair.word());
      PLAIT_UNROLL
      for (int vector = 0; vector < vectors; ++vector) {
        Ints sum = (Ints)_mm256_madd_epi16((__m256i)weights[vector], input);
        if (step > 0) sum += sums[vector][token];
        pin(sum);
        sums[vector][token] = sum;
      }
    }
  }
}

template <QuantKind kind>
requires(kind.level_bits() == 8) struct GemmTile<kind> {
  static constexpr int kVectors = 4;
  static constexpr int kTokens = 2;
  using Quants = WideQuants<kind, kVectors>;

  struct Inputs {
    WideBlock blocks[kChunkTokens];

    PLAIT_INLINE Inputs(const ActivationBlock* x, int tokens) {
      for (int token = 0; token < tokens; ++token) {
        widen_quads(*reinterpret_cast<const LooseWords*>(&x[token].quants), blocks[token].pairs);
        blocks[token].scale = x[token].scale;
      }
    }
  };
};

}  // namespace plait::backend::cpu::avx2
