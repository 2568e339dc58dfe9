// The steps of attention that are the same for every type of cache.
#pragma once
#include "backend/cpu/kernels/vectors.h"

namespace plait::backend::cpu::PLAIT_ISA {

// Keeps what goes into the cache finite.
PLAIT_INLINE Floats cacheable(Floats x) { return min(max(x, splat(-kMaxHalf)), splat(kMaxHalf)); }

PLAIT_INLINE Range union_of(std::span<const Range> visible) {
  Range seen{kPieceTokens, 0};
  for (const Range& range : visible) {
    seen = {std::min(seen.first, range.first), std::max(seen.end, range.end)};
  }
  return seen;
}

[[gnu::noinline]] inline void cap_scores(float (*scores)[kPieceTokens], int queries, Range covered,
                                         float cap) {
  for (int query = 0; query < queries; ++query) {
    for (int at = covered.first; at < covered.end; at += kLanes) {
      store(&scores[query][at], soft_cap(load(&scores[query][at]), cap));
    }
  }
}

// What to multiply a softmax's sums and a new piece's sums by, to add them.
struct FoldWeights {
  float old;
  float piece;
};

PLAIT_INLINE FoldWeights fold_totals(const HeadLayout& layout, float* state, float piece_most,
                                     float piece_total) {
  float& most = state[layout.most_at()];
  float& total = state[layout.total_at()];
  // One of the two weights is exp(0).
  const float lesser = math::exp(-std::abs(most - piece_most));
  const FoldWeights weights = most < piece_most ? FoldWeights{lesser, 1} : FoldWeights{1, lesser};
  most = std::max(most, piece_most);
  total = std::fma(total, weights.old, piece_total * weights.piece);
  return weights;
}

PLAIT_INLINE void fold_sums(float* sums, Floats piece_sums, FoldWeights weights) {
  store(sums, fma(load(sums), splat(weights.old), piece_sums * weights.piece));
}

inline void fold_state(const HeadLayout& layout, const float* piece_state, float* state) {
  const FoldWeights weights =
      fold_totals(layout, state, piece_state[layout.most_at()], piece_state[layout.total_at()]);
  for (int at = 0; at < layout.value_stride(); at += kLanes) {
    fold_sums(state + at, load(piece_state + at), weights);
  }
}

// Turns one query's scores into weights, zero where it cannot see, and folds in their total.
// `covered` is the stretch that has scores, in whole pages.
inline FoldWeights soften(const HeadLayout& layout, float* scores, Range covered, Range visible,
                          float* state) {
  if (visible.first != covered.first || visible.end != covered.end) {
    for (int at = covered.first; at < covered.end; at += kLanes) {
      store(scores + at, keep(load(scores + at), at, visible, kMinusInfinity));
    }
  }
  Floats largest = splat(kMinusInfinity);
  for (int at = covered.first; at < covered.end; at += kLanes) {
    largest = max(load(scores + at), largest);
  }
  const float most = max_of(largest);
  LaneSums total{};
  for (int page = covered.first; page < covered.end; page += kSumLanes) {
    PLAIT_UNROLL
    for (int part = 0; part < kSumVectors; ++part) {
      float* lanes = scores + page + part * kLanes;
      const Floats shares = exp(load(lanes) - most);
      store(lanes, shares);
      total.parts[part] += shares;
    }
  }
  return fold_totals(layout, state, most, sum_of(total));
}

}  // namespace plait::backend::cpu::PLAIT_ISA
