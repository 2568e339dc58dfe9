// Flash attention on the CPU (Dao et al., "FlashAttention", 2022), and the writes to the KV cache.
//
// One call takes a tile of queries through one KV split of 128 positions, in three steps: a small
// GEMM for the scores, a softmax of the split, and a small GEMM with the values. The result is
// merged into each query's running state (softmax.h), so the scores never leave the first-level
// cache. Pages hold the keys transposed, which makes SIMD lanes positions and needs no horizontal
// sums. The queries of a tile are all the GQA heads of one KV head, for tokens that read the same
// pages.
#pragma once
#include "backend/cpu/kernels/attention_q8.h"
#include "backend/cpu/kernels/softmax.h"
#include "backend/cpu/kernels/transpose.h"

namespace plait::backend::cpu::PLAIT_ISA {

template <class Element>
PLAIT_INLINE void store_cacheable(Element* to, const float* from, int count) {
  float lanes[kLanes] = {};
  if (count < kLanes) from = static_cast<float*>(std::memcpy(lanes, from, count * sizeof(float)));
  store(to, cacheable(load(from)));
}

template <class Element>
void store_token(const HeadLayout& layout, const float* key, const float* value, std::byte* page,
                 int slot) {
  auto* keys = reinterpret_cast<Element*>(page);
  Element* values = keys + kPageTokens * layout.key_size + slot * layout.value_stride();
  for (int first = 0; first < layout.value_size; first += kLanes) {
    store_cacheable(values + first, value + first, layout.value_size - first);
  }
  for (int first = 0; first < layout.key_size; first += kLanes) {
    const int count = std::min(layout.key_size - first, int{kLanes});
    Element rounded[kLanes];
    store_cacheable(rounded, key + first, count);
    for (int at = 0; at < count; ++at) keys[(first + at) * kPageTokens + slot] = rounded[at];
  }
}

inline void store_in_page(const HeadLayout& layout, const float* key, const float* value,
                          std::byte* page, int slot) {
  if (layout.type == CacheType::q8) return store_quants(layout, key, value, page, slot);
  layout.type == CacheType::f16 ? store_token<Half>(layout, key, value, page, slot)
                                : store_token<float>(layout, key, value, page, slot);
}

// Takes a few queries at once, so that keys and values are loaded and converted once for all of
// them.
template <class Element>
struct QueryTile {
  static constexpr int kMaxQueries = kAccumulators / 2;
  static constexpr int columns_for(int queries) { return 4 * queries <= kAccumulators ? 4 : 2; }

  template <int queries>
  static void run(int first, const SplitAttention& split, Lookahead& ahead) {
    const HeadLayout& layout = split.layout;
    const Range seen = union_of(split.visible.subspan(first, queries));
    const Range covered{seen.first / kPageTokens * kPageTokens, round_up(seen.end, kPageTokens)};

    alignas(kCacheLineBytes) float scores[queries][kSplitTokens];
    const float* query_rows = split.queries + first * kQueryStride;
    score<queries>({split, false}, query_rows, covered, scores, ahead);
    if (split.transposed != nullptr)
      score<queries>({split, true}, query_rows, covered, scores, ahead);
    if (adjusts_scores(split)) adjust_scores(split, first, queries, covered, scores);

    float* states = split.states + first * layout.state_floats();
    MergeWeights weights[queries];
    softmax_of_split(split, first, queries, covered, scores, weights);

    constexpr int kColumns = columns_for(queries);
    int dimension = 0;
    for (; dimension + kColumns * kLanes <= layout.value_stride(); dimension += kColumns * kLanes) {
      sum_values<queries, kColumns>(split, scores[0], seen, dimension, weights, states, ahead);
    }
    for (; dimension < layout.value_stride(); dimension += kLanes) {
      sum_values<queries, 1>(split, scores[0], seen, dimension, weights, states, ahead);
    }
  }

  template <int queries>
  [[gnu::noinline]] static void score(const Scored& scored, const float* query_rows, Range covered,
                                      float (*scores)[kSplitTokens], Lookahead& callers_ahead) {
    constexpr int kColumns = columns_for(queries);
    constexpr int kStep = kColumns * kLanes;
    Lookahead ahead = callers_ahead;  // This copy can stay in registers.
    for (int start = covered.first / kStep * kStep; start < covered.end; start += kStep) {
      const Element* keys[kColumns];
      PLAIT_UNROLL
      for (int column = 0; column < kColumns; ++column) {
        const int position = start + column * kLanes;
        keys[column] = reinterpret_cast<const Element*>(scored.pages[position / kPageTokens]) +
                       position % kPageTokens;
      }
      Floats sums[queries][kColumns] = {};
      if (scored.are_values) {
        PLAIT_UNROLL
        for (int at = 0; at < queries * kColumns; ++at) {
          sums[at / kColumns][at % kColumns] =
              load(&scores[at / kColumns][start + at % kColumns * kLanes]);
        }
      }
      accumulate(sums, query_rows + scored.query_at, kQueryStride, keys, kPageTokens,
                 {0, scored.size}, ahead);
      PLAIT_UNROLL
      for (int query = 0; query < queries; ++query) {
        PLAIT_UNROLL
        for (int column = 0; column < kColumns; ++column) {
          store(&scores[query][start + column * kLanes], sums[query][column]);
        }
      }
    }
    callers_ahead = ahead;
  }

  // Adds the weighted values to the states, for `columns` vectors from `dimension` on.
  template <int queries, int columns>
  [[gnu::noinline]] static void sum_values(const SplitAttention& split, const float* probs,
                                           Range seen, int dimension, const MergeWeights* weights,
                                           float* states, Lookahead& callers_ahead) {
    const HeadLayout layout = split.layout;
    Lookahead ahead = callers_ahead;
    Floats sums[queries][columns] = {};
    for (int page = seen.first / kPageTokens; page * kPageTokens < seen.end; ++page) {
      const int start = page * kPageTokens;
      const Element* values[columns];
      PLAIT_UNROLL
      for (int column = 0; column < columns; ++column) {
        values[column] = reinterpret_cast<const Element*>(split.pages[page]) +
                         kPageTokens * layout.key_size + dimension + column * kLanes;
      }
      const Range slots{std::max(seen.first - start, 0),
                        std::min(seen.end - start, int{kPageTokens})};
      accumulate(sums, probs + start, kSplitTokens, values, layout.value_stride(), slots, ahead);
    }
    PLAIT_UNROLL
    for (int query = 0; query < queries; ++query) {
      PLAIT_UNROLL
      for (int column = 0; column < columns; ++column) {
        merge_sums(states + query * layout.state_floats() + dimension + column * kLanes,
                   sums[query][column], weights[query]);
      }
    }
    callers_ahead = ahead;
  }
};

inline void attend(const SplitAttention& split) {
  const auto queries = static_cast<int>(split.visible.size());
  Lookahead ahead{split.upcoming, split.layout.bytes()};
  if (split.transposed != nullptr) transpose_values(split);
  if (split.layout.type == CacheType::q8) {
    for (int first = 0; first < queries; first += QuantizedQueries::kMax) {
      QuantizedQueries(split, first, std::min(queries - first, int{QuantizedQueries::kMax}))
          .attend(ahead);
    }
  } else if (split.layout.type == CacheType::f16) {
    run_tiles<QueryTile<CachedHalf>, QueryTile<CachedHalf>::kMaxQueries>(queries, split, ahead);
  } else {
    run_tiles<QueryTile<float>, QueryTile<float>::kMaxQueries>(queries, split, ahead);
  }
}

}  // namespace plait::backend::cpu::PLAIT_ISA
