// The two halves of a LoRA update, on the panels of program/low_rank.h. A step's tokens are spread
// over its adapters, so both are mostly GEMVs, which read their factor once and in order.
#pragma once
#include "backend/cpu/kernels/vectors.h"

namespace plait::backend::cpu::PLAIT_ISA {

inline constexpr int kFactorVectors = program::kPanelRows / kLanes;
inline constexpr int kFactorTokens = kLanes / 4;  // Their inputs or sums take eight registers.

PLAIT_INLINE Floats load_factor_scales(const std::byte* panel, int vector) {
  const auto pairs =
      (Words)load(reinterpret_cast<const float*>(panel) + vector % (kFactorVectors / 2) * kLanes);
  return (Floats)(vector < kFactorVectors / 2 ? pairs << 16 : pairs & 0xFFFF0000U);
}

template <class Element>
PLAIT_INLINE void load_factor_column(const std::byte* panel, int column, std::ptrdiff_t ahead,
                                     Floats (&loaded)[kFactorVectors]) {
  const Element* elements = reinterpret_cast<const Element*>(panel + program::kLowRankScaleBytes) +
                            column * program::kPanelRows;
  PLAIT_UNROLL
  for (size_t line = 0; line < program::kPanelRows * sizeof(Element); line += kCacheLineBytes) {
    const std::uintptr_t address = reinterpret_cast<std::uintptr_t>(elements) + ahead + line;
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the address may lie past the weights' end.
    __builtin_prefetch(reinterpret_cast<const void*>(address));
  }
  PLAIT_UNROLL
  for (int at = 0; at < kFactorVectors; ++at) loaded[at] = load(elements + at * kLanes);
}

// The sums stay in the first-level cache, so that any rank takes the same code.
template <class Element>
struct ShrinkTile {
  static constexpr int kRanksAtOnce = 64;

  template <int tokens>
  static void run(int first, const LowRankProduct& product) {
    const LowRankProduct job = product;  // The stores below cannot alias this copy.
    for (int first_rank = 0; first_rank < job.rank; first_rank += kRanksAtOnce) {
      const int ranks = std::min(job.rank - first_rank, int{kRanksAtOnce});
      LaneSums sums[kRanksAtOnce][tokens];
      for (int rank = 0; rank < ranks; ++rank) {
        PLAIT_UNROLL
        for (int token = 0; token < tokens; ++token) sums[rank][token] = {};
      }
      for (int index = 0; index < job.panels; ++index) {
        const std::byte* panel = job.first_panel + index * job.panel_bytes;
        Floats inputs[tokens][kFactorVectors];
        PLAIT_UNROLL
        for (int at = 0; at < tokens * kFactorVectors; ++at) {
          const int token = at / kFactorVectors;
          const int vector = at % kFactorVectors;
          inputs[token][vector] = load(job.wide_at(first + token, index) + vector * kLanes) *
                                  load_factor_scales(panel, vector);
        }
        for (int rank = 0; rank < ranks; ++rank) {
          Floats column[kFactorVectors];
          load_factor_column<Element>(panel, first_rank + rank, job.prefetch_bytes, column);
          PLAIT_UNROLL
          for (int at = 0; at < tokens * kFactorVectors; ++at) {
            const int token = at / kFactorVectors;
            const int vector = at % kFactorVectors;
            Floats& sum = sums[rank][token].parts[vector % kSumVectors];
            sum = fma(inputs[token][vector], column[vector], sum);
          }
        }
      }
      for (int token = 0; token < tokens; ++token) {
        float* shrunk = job.shrunk_at(first + token) + first_rank;
        for (int rank = 0; rank < ranks; ++rank) shrunk[rank] = sum_of(sums[rank][token]);
      }
    }
  }
};

template <class Element>
struct ExpandTile {
  template <int tokens>
  static void run(int first, const LowRankProduct& product) {
    const LowRankProduct job = product;
    const float* shrunk[tokens];
    PLAIT_UNROLL
    for (int token = 0; token < tokens; ++token) shrunk[token] = job.shrunk_at(first + token);
    for (int index = 0; index < job.panels; ++index) {
      const std::byte* panel = job.first_panel + index * job.panel_bytes;
      Floats sums[tokens][kFactorVectors] = {};
      for (int rank = 0; rank < job.rank; ++rank) {
        Floats column[kFactorVectors];
        load_factor_column<Element>(panel, rank, job.prefetch_bytes, column);
        PLAIT_UNROLL
        for (int at = 0; at < tokens * kFactorVectors; ++at) {
          Floats& sum = sums[at / kFactorVectors][at % kFactorVectors];
          sum = fma(splat(shrunk[at / kFactorVectors][rank]), column[at % kFactorVectors], sum);
        }
      }
      PLAIT_UNROLL
      for (int at = 0; at < tokens * kFactorVectors; ++at) {
        const int token = at / kFactorVectors;
        const int vector = at % kFactorVectors;
        float* out = job.wide_at(first + token, index) + vector * kLanes;
        store(out, fma(sums[token][vector], load_factor_scales(panel, vector), load(out)));
      }
    }
  }
};

template <template <class> class Tile>
void run_low_rank(const LowRankProduct& job) {
  const auto tokens = static_cast<int>(job.rows.size());
  if (job.bits == 32) return run_tiles<Tile<float>, kFactorTokens>(tokens, job);
  if (job.bits == 16) return run_tiles<Tile<Half>, kFactorTokens>(tokens, job);
  run_tiles<Tile<std::int8_t>, kFactorTokens>(tokens, job);
}

inline void shrink_low_rank(const LowRankProduct& job) { run_low_rank<ShrinkTile>(job); }
inline void expand_low_rank(const LowRankProduct& job) { run_low_rank<ExpandTile>(job); }

}  // namespace plait::backend::cpu::PLAIT_ISA
