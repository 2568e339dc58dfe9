// The online softmax (Milakov and Gimelshein, 2018), which is the same for every type of cache. Two
// partial results merge by rescaling the one with the lower max score.
#pragma once
#include "backend/cpu/kernels/vectors.h"

namespace plait::backend::cpu::PLAIT_ISA {

// Keeps what goes into the cache finite.
PLAIT_INLINE Floats cacheable(Floats x) { return min(max(x, splat(-kMaxHalf)), splat(kMaxHalf)); }

PLAIT_INLINE Range union_of(std::span<const Range> visible) {
  Range seen{kSplitTokens, 0};
  for (const Range& range : visible) {
    seen = {std::min(seen.first, range.first), std::max(seen.end, range.end)};
  }
  return seen;
}

PLAIT_INLINE bool adjusts_scores(const SplitAttention& split) {
  return split.score_cap != 0 || split.biases != nullptr;
}

// Applies the soft cap and the biases to the scores of the split's queries from `first` on.
[[gnu::noinline]] inline void adjust_scores(const SplitAttention& split, int first, int queries,
                                            Range covered, float (*scores)[kSplitTokens]) {
  const float cap = split.score_cap;
  const float* const biases = split.biases;
  for (int query = 0; query < queries; ++query) {
    for (int at = covered.first; at < covered.end; at += kLanes) {
      Floats score = load(&scores[query][at]);
      if (cap != 0) score = soft_cap(score, cap);
      if (biases != nullptr) score += load(biases + (first + query) * kSplitTokens + at);
      store(&scores[query][at], score);
    }
  }
}

// The factors that rescale a running softmax and a new split before they are added.
struct MergeWeights {
  float old;
  float split;
};

PLAIT_INLINE MergeWeights merge_totals(const HeadLayout& layout, float* state, float split_max,
                                       float split_total) {
  float& max_score = state[layout.max_at()];
  float& total = state[layout.total_at()];
  // One of the two weights is exp(0).
  const float lesser = math::exp(-std::abs(max_score - split_max));
  const MergeWeights weights =
      max_score < split_max ? MergeWeights{lesser, 1} : MergeWeights{1, lesser};
  max_score = std::max(max_score, split_max);
  total = std::fma(total, weights.old, split_total * weights.split);
  return weights;
}

PLAIT_INLINE void merge_sums(float* sums, Floats split_sums, MergeWeights weights) {
  store(sums, fma(load(sums), splat(weights.old), split_sums * weights.split));
}

inline void merge_state(const HeadLayout& layout, const float* split_state, float* state) {
  const MergeWeights weights =
      merge_totals(layout, state, split_state[layout.max_at()], split_state[layout.total_at()]);
  for (int at = 0; at < layout.value_stride(); at += kLanes) {
    merge_sums(state + at, load(split_state + at), weights);
  }
}

// Turns one query's scores into unnormalized probabilities, which are zero where it cannot see, and
// merges their max and total into its state. `covered` is the range that has scores, in whole
// pages.
inline MergeWeights softmax_of_split(const HeadLayout& layout, float* scores, Range covered,
                                     Range visible, float* state) {
  if (visible.first != covered.first || visible.end != covered.end) {
    for (int at = covered.first; at < covered.end; at += kLanes) {
      store(scores + at, keep(load(scores + at), at, visible, kMinusInfinity));
    }
  }
  Floats largest = splat(kMinusInfinity);
  for (int at = covered.first; at < covered.end; at += kLanes) {
    largest = max(load(scores + at), largest);
  }
  const float max_score = max_of(largest);
  LaneSums total{};
  for (int page = covered.first; page < covered.end; page += kSumLanes) {
    PLAIT_UNROLL
    for (int part = 0; part < kSumVectors; ++part) {
      float* lanes = scores + page + part * kLanes;
      const Floats probs = exp(load(lanes) - max_score);
      store(lanes, probs);
      total.parts[part] += probs;
    }
  }
  return merge_totals(layout, state, max_score, sum_of(total));
}

}  // namespace plait::backend::cpu::PLAIT_ISA
