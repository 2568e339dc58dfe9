// Kernels that write to the KV cache and attend over one piece of it.
#pragma once
#include "backend/cpu/kernels/attention_q8.h"
#include "backend/cpu/kernels/softmax.h"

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
  const int size = layout.head_size;
  auto* keys = reinterpret_cast<Element*>(page);
  Element* values = keys + kPageTokens * size + slot * layout.value_stride();
  for (int first = 0; first < size; first += kLanes) {
    const int count = std::min(size - first, int{kLanes});
    store_cacheable(values + first, value + first, count);
    Element rounded[kLanes];
    store_cacheable(rounded, key + first, count);
    for (int at = 0; at < count; ++at) keys[(first + at) * kPageTokens + slot] = rounded[at];
  }
}

inline void store_in_page(const HeadLayout& layout, const float* key, const float* value,
                          std::byte* page, int slot) {
  if (layout.type == CacheType::q8) return store_codes(layout, key, value, page, slot);
  layout.type == CacheType::f16 ? store_token<Half>(layout, key, value, page, slot)
                                : store_token<float>(layout, key, value, page, slot);
}

// A few queries at once, so that keys and values are loaded and widened once for all of them.
template <class Element>
struct QueryTile {
  static constexpr int kMaxQueries = kAccumulators / 2;
  static constexpr int columns_for(int queries) { return 4 * queries <= kAccumulators ? 4 : 2; }

  template <int queries>
  static void run(int first, const PieceAttention& piece, Lookahead& ahead) {
    const HeadLayout& layout = piece.layout;
    const Range seen = union_of(piece.visible.subspan(first, queries));
    const Range covered{seen.first / kPageTokens * kPageTokens, round_up(seen.end, kPageTokens)};

    alignas(kCacheLineBytes) float scores[queries][kPieceTokens];
    score<queries>(piece, piece.queries + first * kQueryStride, covered, scores, ahead);
    if (piece.score_cap != 0) cap_scores(scores, queries, covered, piece.score_cap);

    float* states = piece.states + first * layout.state_floats();
    FoldWeights weights[queries];
    for (int query = 0; query < queries; ++query) {
      weights[query] = soften(layout, scores[query], covered, piece.visible[first + query],
                              states + query * layout.state_floats());
    }

    constexpr int kColumns = columns_for(queries);
    int dimension = 0;
    for (; dimension + kColumns * kLanes <= layout.value_stride(); dimension += kColumns * kLanes) {
      mix<queries, kColumns>(piece, scores[0], seen, dimension, weights, states, ahead);
    }
    for (; dimension < layout.value_stride(); dimension += kLanes) {
      mix<queries, 1>(piece, scores[0], seen, dimension, weights, states, ahead);
    }
  }

  template <int queries>
  [[gnu::noinline]] static void score(const PieceAttention& piece, const float* query_rows,
                                      Range covered, float (*scores)[kPieceTokens],
                                      Lookahead& shared_ahead) {
    constexpr int kColumns = columns_for(queries);
    constexpr int kStep = kColumns * kLanes;
    Lookahead ahead = shared_ahead;  // A copy, which can stay in registers.
    for (int start = covered.first / kStep * kStep; start < covered.end; start += kStep) {
      const Element* keys[kColumns];
      PLAIT_UNROLL
      for (int column = 0; column < kColumns; ++column) {
        const int position = start + column * kLanes;
        keys[column] = reinterpret_cast<const Element*>(piece.pages[position / kPageTokens]) +
                       position % kPageTokens;
      }
      Floats sums[queries][kColumns] = {};
      accumulate(sums, query_rows, kQueryStride, keys, kPageTokens, {0, piece.layout.head_size},
                 ahead);
      PLAIT_UNROLL
      for (int query = 0; query < queries; ++query) {
        PLAIT_UNROLL
        for (int column = 0; column < kColumns; ++column) {
          store(&scores[query][start + column * kLanes], sums[query][column]);
        }
      }
    }
    shared_ahead = ahead;
  }

  // Adds the weighted values to the states, for `columns` vectors from `dimension` on.
  template <int queries, int columns>
  [[gnu::noinline]] static void mix(const PieceAttention& piece, const float* shares, Range seen,
                                    int dimension, const FoldWeights* weights, float* states,
                                    Lookahead& shared_ahead) {
    const HeadLayout layout = piece.layout;
    Lookahead ahead = shared_ahead;
    Floats sums[queries][columns] = {};
    for (int page = seen.first / kPageTokens; page * kPageTokens < seen.end; ++page) {
      const int start = page * kPageTokens;
      const Element* values[columns];
      PLAIT_UNROLL
      for (int column = 0; column < columns; ++column) {
        values[column] = reinterpret_cast<const Element*>(piece.pages[page]) +
                         kPageTokens * layout.head_size + dimension + column * kLanes;
      }
      const Range slots{std::max(seen.first - start, 0),
                        std::min(seen.end - start, int{kPageTokens})};
      accumulate(sums, shares + start, kPieceTokens, values, layout.value_stride(), slots, ahead);
    }
    PLAIT_UNROLL
    for (int query = 0; query < queries; ++query) {
      PLAIT_UNROLL
      for (int column = 0; column < columns; ++column) {
        fold_sums(states + query * layout.state_floats() + dimension + column * kLanes,
                  sums[query][column], weights[query]);
      }
    }
    shared_ahead = ahead;
  }
};

inline void attend(const PieceAttention& piece) {
  const auto queries = static_cast<int>(piece.visible.size());
  Lookahead ahead{piece.upcoming, piece.layout.bytes()};
  if (piece.layout.type == CacheType::q8) {
    for (int first = 0; first < queries; first += CodeQueries::kMax) {
      CodeQueries(piece, first, std::min(queries - first, int{CodeQueries::kMax})).attend(ahead);
    }
  } else if (piece.layout.type == CacheType::f16) {
    run_tiles<QueryTile<Half>, QueryTile<Half>::kMaxQueries>(queries, piece, ahead);
  } else {
    run_tiles<QueryTile<float>, QueryTile<float>::kMaxQueries>(queries, piece, ahead);
  }
}

}  // namespace plait::backend::cpu::PLAIT_ISA
