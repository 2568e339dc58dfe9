// Attention over a q8 cache. Keys and values are treated as 8-bit weights, and queries and the
// softmax's probabilities as activations, so both matmuls run on integers.
#pragma once
#include "backend/cpu/kernels/block_dot.h"
#include "backend/cpu/kernels/softmax.h"
#include "backend/cpu/kernels/transpose.h"

namespace plait::backend::cpu::PLAIT_ISA {

inline constexpr ActivationForm kQ8Form{program::kQ8};

inline constexpr int kSplitBlocks = kSplitTokens / kBlockColumns;
inline constexpr int kHeadBlocks = kMaxHeadSize / kBlockColumns;
inline constexpr int kKeyQuadBytes = kPageTokens * 4;

// A head in whole blocks, padded with zeros.
struct PaddedHead {
  PLAIT_INLINE PaddedHead(const float* head, int head_size)
      : size(round_up(head_size, kBlockColumns)) {
    PLAIT_UNROLL
    for (int at = kLanes; at <= kBlockColumns; at += kLanes) store(floats + size - at, Floats{});
    std::memcpy(floats, head, head_size * sizeof(float));
  }

  int size;
  float floats[kMaxHeadSize];
};

template <int distance = 1>
PLAIT_INLINE Floats hadamard_lanes(Floats x, int width) {
  if constexpr (distance == kLanes) {
    return x;
  } else {
    if (distance >= width) return x;
    Floats signs{};
    PLAIT_UNROLL
    for (int lane = 0; lane < kLanes; ++lane) signs[lane] = (lane & distance) != 0 ? -1 : 1;
    return hadamard_lanes<2 * distance>(fma(x, signs, shift_down<distance>(x)), width);
  }
}

// The Hadamard transform that arithmetic.h describes.
inline void hadamard(PaddedHead& head, int width) {
  float* x = head.floats;
  const int size = head.size;
  for (int at = 0; at < size; at += kLanes) store(x + at, hadamard_lanes(load(x + at), width));
  for (int distance = kLanes; distance < width; distance *= 2) {
    for (int at = 0; at < size; at += kLanes) {
      if ((at & distance) != 0) continue;
      const Floats low = load(x + at);
      const Floats high = load(x + at + distance);
      store(x + at, low + high);
      store(x + at + distance, low - high);
    }
  }
}

inline void quantize_query(int head_size, int width, float* query) {
  PaddedHead head(query, head_size);
  hadamard(head, width);
  ActivationBlock blocks[kHeadBlocks];
  static_assert(sizeof(blocks) <= kQueryStride * sizeof(float));
  quantize(kQ8Form, {head.floats, static_cast<size_t>(head.size)}, blocks, 1);
  std::memcpy(query, blocks, head.size / kBlockColumns * sizeof(ActivationBlock));
}

// Writes a key's or a value's unsigned quants, and returns their scale. A `width` of 1 skips the
// Hadamard transform.
inline Half quantize_for_cache(const float* from, int head_size, int width, std::int8_t* quants) {
  PaddedHead head(from, head_size);
  float* x = head.floats;
  for (int at = 0; at < head.size; at += kLanes) store(x + at, cacheable(load(x + at)));
  hadamard(head, width);
  Floats magnitudes{};
  for (int at = 0; at < head.size; at += kLanes) magnitudes = max(magnitudes, abs(load(x + at)));
  const float amax = max_of(magnitudes);
  const float inverse = amax > kNegligibleActivation ? kMaxActivationQuant / amax : 0;
  for (int at = 0; at < head.size; at += kLanes) {
    const Floats shifted = fma(load(x + at), splat(inverse), splat(math::kRoundingShift));
    store_low_bytes(quants + at, (Words)shifted + kQ8Form.zero_point);
  }
  return to_half(amax / kMaxActivationQuant / static_cast<float>(width));
}

inline void store_quants(const HeadLayout& layout, const float* key, const float* value,
                         std::byte* page, int slot) {
  auto* scales = reinterpret_cast<Half*>(page + layout.scales_at());
  // The page's last user may have had another layout, whose bytes need not be finite scales.
  if (slot == 0) std::fill_n(scales, 2 * kPageTokens, Half{});
  std::int8_t quants[kMaxHeadSize];

  scales[slot] = quantize_for_cache(key, layout.key_size, hadamard_size(layout.key_size), quants);
  for (int quad = 0, quads = layout.key_stride() / 4; quad < quads; ++quad) {
    std::memcpy(page + quad * kKeyQuadBytes + slot * 4, quants + quad * 4, 4);
  }

  const int padded = layout.value_stride();
  scales[kPageTokens + slot] = quantize_for_cache(value, layout.value_size, 1, quants);
  std::byte* values = page + layout.values_at() + slot / 4 * padded * 4 + slot % 4;
  for (int at = 0; at < padded; ++at) values[at * 4] = static_cast<std::byte>(quants[at]);
}

// Loads the scales of the keys (side 0) or the values (side 1) for a vector of positions.
PLAIT_INLINE Floats load_scales(const SplitPages& pages, int scales_at, int side, int position) {
  const std::byte* scales = pages[position / kPageTokens] + scales_at;
  return load(reinterpret_cast<const Half*>(scales) + side * kPageTokens + position % kPageTokens);
}

// One vector of one block of cached quants. The block's halves may lie in different pages.
struct CachedQuants {
  const std::byte* halves[2];
  std::ptrdiff_t quad_bytes;

  PLAIT_INLINE Words at(int /*vector*/, int quad) const {
    return *reinterpret_cast<const LooseWords*>(halves[quad / 4] + quad % 4 * quad_bytes);
  }
};

template <int queries>
PLAIT_INLINE void add_cached_block(const CachedQuants& quants, const ActivationBlock* x,
                                   Floats (&sums)[queries], Lookahead& ahead) {
  PLAIT_UNROLL
  for (size_t done = 0; done < kQuads * sizeof(Words); done += 2 * kCacheLineBytes) advance(ahead);
  Ints dots[1][queries];
  sum_quads<8, false, kQuads>(quants, x, 0, dots);
  PLAIT_UNROLL
  for (int query = 0; query < queries; ++query) {
    sums[query] =
        fma(__builtin_convertvector(dots[0][query], Floats), splat(x[query].scale), sums[query]);
  }
}

// Takes a few queries through one KV split.
class QuantizedQueries {
 public:
  static constexpr int kMax = 8;

  QuantizedQueries(const SplitAttention& split, int first, int count)
      : split_(split), first_(first), count_(count) {
    const Range seen = union_of(split.visible.subspan(first, count));
    covered_ = {seen.first / kBlockColumns * kBlockColumns, round_up(seen.end, kBlockColumns)};
  }

  void attend(Lookahead& ahead) {
    score({split_, false}, ahead);
    if (split_.transposed != nullptr) score({split_, true}, ahead);
    if (adjusts_scores(split_)) adjust_scores(split_, first_, count_, covered_, scores_);
    quantize_probs(ahead);
    run_tile<SumValues, kMax>(count_, 0, *this, ahead);
  }

 private:
  ActivationBlock* inputs(int block) { return &inputs_[block * kMax]; }
  float* state(int query) const {
    return split_.states + (first_ + query) * split_.layout.state_floats();
  }

  void score(const Scored& scored, Lookahead& ahead) {
    for (int query = 0; query < count_; ++query) {
      const auto* blocks = reinterpret_cast<const ActivationBlock*>(
          split_.queries + (first_ + query) * kQueryStride + scored.query_at);
      for (int block = 0; block * kBlockColumns < scored.size; ++block) {
        inputs(block)[query] = blocks[block];
      }
    }
    run_tile<Score, kMax>(count_, 0, *this, scored, ahead);
  }

  // A last block may run past the keys and into the values, where it meets a query's padding.
  struct Score {
    template <int queries>
    [[gnu::noinline]] static void run(int /*first*/, QuantizedQueries& tile, const Scored& scored,
                                      Lookahead& callers_ahead) {
      const int blocks = ceil_div(scored.size, kBlockColumns);
      const int scales_at = tile.split_.layout.scales_at();
      const bool adds = scored.are_values;
      Lookahead ahead = callers_ahead;  // This copy can stay in registers.
      for (int position = tile.covered_.first; position < tile.covered_.end; position += kLanes) {
        const std::byte* keys = scored.pages[position / kPageTokens] + position % kPageTokens * 4;
        Floats sums[queries] = {};
        for (int block = 0; block < blocks; ++block, keys += kQuads * kKeyQuadBytes) {
          add_cached_block({{keys, keys + kQuads / 2 * kKeyQuadBytes}, kKeyQuadBytes},
                           tile.inputs(block), sums, ahead);
        }
        const Floats scales = load_scales(tile.split_.pages, scales_at, adds ? 1 : 0, position);
        PLAIT_UNROLL
        for (int query = 0; query < queries; ++query) {
          float* const to = &tile.scores_[query][position];
          store(to, adds ? fma(sums[query], scales, load(to)) : sums[query] * scales);
        }
      }
      callers_ahead = ahead;
    }
  };

  // The probabilities absorb the values' scales, which leaves only quants to multiply.
  void quantize_probs(Lookahead& ahead) {
    const Range covered = covered_;
    const int scales_at = split_.layout.scales_at();
    softmax_of_split(split_, first_, count_, covered, scores_, weights_);
    for (int at = covered.first; at < covered.end; at += kLanes) {
      advance(ahead);
      const Floats scales = load_scales(split_.pages, scales_at, 1, at);
      for (int query = 0; query < count_; ++query) {
        store(&scores_[query][at], load(&scores_[query][at]) * scales);
      }
    }
    for (int query = 0; query < count_; ++query) {
      quantize(kQ8Form, {scores_[query] + covered.first, scores_[query] + covered.end},
               inputs(covered.first / kBlockColumns) + query, kMax);
    }
  }

  // Adds the weighted values to the states.
  struct SumValues {
    template <int queries>
    [[gnu::noinline]] static void run(int /*first*/, QuantizedQueries& tile,
                                      Lookahead& callers_ahead) {
      static_assert(kBlockColumns == 2 * kPageTokens);
      const HeadLayout layout = tile.split_.layout;
      const Range blocks{tile.covered_.first / kBlockColumns, tile.covered_.end / kBlockColumns};
      float* const states = tile.state(0);
      Lookahead ahead = callers_ahead;
      for (int dimension = 0; dimension < layout.value_stride(); dimension += kLanes) {
        const int offset = layout.values_at() + dimension * 4;
        Floats sums[queries] = {};
        for (int block = blocks.first; block < blocks.end; ++block) {
          const std::byte* const* pages = &tile.split_.pages[2 * block];
          add_cached_block({{pages[0] + offset, pages[1] + offset}, layout.value_stride() * 4},
                           tile.inputs(block), sums, ahead);
        }
        PLAIT_UNROLL
        for (int query = 0; query < queries; ++query) {
          merge_sums(states + query * layout.state_floats() + dimension, sums[query],
                     tile.weights_[query]);
        }
      }
      callers_ahead = ahead;
    }
  };

  alignas(kCacheLineBytes) float scores_[kMax][kSplitTokens];
  // These hold the queries, and later the probabilities.
  ActivationBlock inputs_[std::max(kHeadBlocks, kSplitBlocks) * kMax];
  MergeWeights weights_[kMax];
  const SplitAttention& split_;
  int first_;
  int count_;
  Range covered_;  // The positions that any query sees, in whole blocks.
};

}  // namespace plait::backend::cpu::PLAIT_ISA
