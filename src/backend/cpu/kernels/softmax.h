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

PLAIT_INLINE float gap_of(const HeadLayout& layout, const float* state, float split_max) {
  return -std::abs(state[layout.max_at()] - split_max);
}

// One of the two weights is exp(0), and the `lesser` is the exp of gap_of().
PLAIT_INLINE MergeWeights merge_totals(const HeadLayout& layout, float* state, float split_max,
                                       float split_total, float lesser) {
  float& max_score = state[layout.max_at()];
  float& total = state[layout.total_at()];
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
  const float split_max = split_state[layout.max_at()];
  const MergeWeights weights =
      merge_totals(layout, state, split_max, split_state[layout.total_at()],
                   math::exp(gap_of(layout, state, split_max)));
  for (int at = 0; at < layout.value_stride(); at += kLanes) {
    merge_sums(state + at, load(split_state + at), weights);
  }
}

// Hides the scores that a query cannot see, and returns the largest of the rest.
PLAIT_INLINE float mask_scores(float* scores, Range covered, Range visible) {
  if (visible.first != covered.first || visible.end != covered.end) {
    for (int at = covered.first; at < covered.end; at += kLanes) {
      store(scores + at, keep(load(scores + at), at, visible, kMinusInfinity));
    }
  }
  Floats largest = splat(kMinusInfinity);
  for (int at = covered.first; at < covered.end; at += kLanes) {
    largest = max(load(scores + at), largest);
  }
  return max_of(largest);
}

// Turns scores into unnormalized probabilities, and returns their total.
PLAIT_INLINE float exponentiate(float* scores, Range covered, float max_score) {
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
  return sum_of(total);
}

// Turns the scores of the split's queries from `first` on into unnormalized probabilities, and
// merges their max and total into each state. `covered` is the range that has scores, in whole
// pages. Each step is a long chain, so all queries take it before any takes the next.
[[gnu::noinline]] inline void softmax_of_split(const SplitAttention& split, int first, int queries,
                                               Range covered, float (*scores)[kSplitTokens],
                                               MergeWeights* weights) {
  const HeadLayout layout = split.layout;
  float* const states = split.states + first * layout.state_floats();
  float maxima[kAccumulators];
  float totals[kAccumulators];
  float lesser[round_up(kAccumulators, kLanes)] = {};
  for (int query = 0; query < queries; ++query) {
    maxima[query] = mask_scores(scores[query], covered, split.visible[first + query]);
    lesser[query] = gap_of(layout, states + query * layout.state_floats(), maxima[query]);
  }
  for (int query = 0; query < queries; ++query) {
    totals[query] = exponentiate(scores[query], covered, maxima[query]);
  }
  for (int at = 0; at < queries; at += kLanes) store(lesser + at, exp(load(lesser + at)));
  for (int query = 0; query < queries; ++query) {
    weights[query] = merge_totals(layout, states + query * layout.state_floats(), maxima[query],
                                  totals[query], lesser[query]);
  }
}

}  // namespace plait::backend::cpu::PLAIT_ISA
