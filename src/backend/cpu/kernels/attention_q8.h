// Attention over a q8 cache. Keys and values play the part of 8-bit weights, and queries and the
// softmax's shares that of activations, so both products run on integers.
#pragma once
#include "backend/cpu/kernels/codes.h"
#include "backend/cpu/kernels/softmax.h"

namespace plait::backend::cpu::PLAIT_ISA {

inline constexpr int kPieceBlocks = kPieceTokens / kBlockColumns;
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
PLAIT_INLINE Floats spread_lanes(Floats x, int width) {
  if constexpr (distance == kLanes) {
    return x;
  } else {
    if (distance >= width) return x;
    Floats signs{};
    PLAIT_UNROLL
    for (int lane = 0; lane < kLanes; ++lane) signs[lane] = (lane & distance) != 0 ? -1 : 1;
    return spread_lanes<2 * distance>(fma(x, signs, shift_down<distance>(x)), width);
  }
}

// The Hadamard transform that arithmetic.h describes.
inline void spread(PaddedHead& head, int width) {
  float* x = head.floats;
  const int size = head.size;
  for (int at = 0; at < size; at += kLanes) store(x + at, spread_lanes(load(x + at), width));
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

inline void round_query(int head_size, float* query) {
  PaddedHead head(query, head_size);
  spread(head, spread_width(head_size));
  ActivationBlock blocks[kHeadBlocks];
  static_assert(sizeof(blocks) <= kQueryStride * sizeof(float));
  quantize(program::kQ8, {head.floats, static_cast<size_t>(head.size)}, blocks, 1);
  std::memcpy(query, blocks, head.size / kBlockColumns * sizeof(ActivationBlock));
}

// Writes a key's or a value's unsigned codes, and returns their scale. A `width` of 1 spreads
// nothing.
inline Half round_for_cache(const float* from, int head_size, int width, std::int8_t* quants) {
  PaddedHead head(from, head_size);
  float* x = head.floats;
  for (int at = 0; at < head.size; at += kLanes) store(x + at, cacheable(load(x + at)));
  spread(head, width);
  Floats magnitudes{};
  for (int at = 0; at < head.size; at += kLanes) magnitudes = max(magnitudes, abs(load(x + at)));
  const float most = max_of(magnitudes);
  const float inverse = most > kNegligibleActivation ? kMaxActivationCode / most : 0;
  for (int at = 0; at < head.size; at += kLanes) {
    const Floats shifted = fma(load(x + at), splat(inverse), splat(math::kRoundingShift));
    store_low_bytes(quants + at, (Words)shifted + program::kQ8.zero_point());
  }
  return to_half(most / kMaxActivationCode / static_cast<float>(width));
}

inline void store_codes(const HeadLayout& layout, const float* key, const float* value,
                        std::byte* page, int slot) {
  const int size = layout.head_size;
  const int padded = layout.value_stride();
  auto* scales = reinterpret_cast<Half*>(page + 2 * layout.code_bytes());
  std::int8_t quants[kMaxHeadSize];

  scales[slot] = round_for_cache(key, size, spread_width(size), quants);
  for (int quad = 0; quad < padded / 4; ++quad) {
    std::memcpy(page + quad * kKeyQuadBytes + slot * 4, quants + quad * 4, 4);
  }

  scales[kPageTokens + slot] = round_for_cache(value, size, 1, quants);
  std::byte* values = page + layout.code_bytes() + slot / 4 * padded * 4 + slot % 4;
  for (int at = 0; at < padded; ++at) values[at * 4] = static_cast<std::byte>(quants[at]);
}

// The scales of the keys (0) or values (1) of a vector of positions.
PLAIT_INLINE Floats load_scales(const PieceAttention& piece, int side, int position) {
  const std::byte* scales = piece.pages[position / kPageTokens] + 2 * piece.layout.code_bytes();
  return load(reinterpret_cast<const Half*>(scales) + side * kPageTokens + position % kPageTokens);
}

// One vector of one block of cached codes. The block's halves may lie in different pages.
struct CachedCodes {
  const std::byte* halves[2];
  std::ptrdiff_t quad_bytes;

  PLAIT_INLINE Words at(int /*vector*/, int quad) const {
    return *reinterpret_cast<const LooseWords*>(halves[quad / 4] + quad % 4 * quad_bytes);
  }
};

template <int queries>
PLAIT_INLINE void add_cached_block(const CachedCodes& quants, const ActivationBlock* x,
                                   Floats (&sums)[queries], Lookahead& ahead) {
  PLAIT_UNROLL
  for (size_t done = 0; done < kQuads * sizeof(Words); done += 2 * kCacheLineBytes) advance(ahead);
  Ints products[1][queries];
  sum_quads<8, false, kQuads>(quants, x, 0, products);
  PLAIT_UNROLL
  for (int query = 0; query < queries; ++query) {
    sums[query] = fma(__builtin_convertvector(products[0][query], Floats), splat(x[query].scale),
                      sums[query]);
  }
}

// A few queries on their way through one piece.
class CodeQueries {
 public:
  static constexpr int kMax = 8;

  CodeQueries(const PieceAttention& piece, int first, int count)
      : piece_(piece), first_(first), count_(count) {
    const Range seen = union_of(piece.visible.subspan(first, count));
    covered_ = {seen.first / kBlockColumns * kBlockColumns, round_up(seen.end, kBlockColumns)};
  }

  void attend(Lookahead& ahead) {
    gather_queries();
    run_tile<Score, kMax>(count_, 0, *this, ahead);
    if (piece_.score_cap != 0) cap_scores(scores_, count_, covered_, piece_.score_cap);
    round_shares(ahead);
    run_tile<Mix, kMax>(count_, 0, *this, ahead);
  }

 private:
  int head_blocks() const { return ceil_div(piece_.layout.head_size, kBlockColumns); }
  ActivationBlock* inputs(int block) { return &inputs_[block * kMax]; }
  float* state(int query) const {
    return piece_.states + (first_ + query) * piece_.layout.state_floats();
  }

  void gather_queries() {
    for (int query = 0; query < count_; ++query) {
      const auto* blocks = reinterpret_cast<const ActivationBlock*>(
          piece_.queries + (first_ + query) * kQueryStride);
      for (int block = 0; block < head_blocks(); ++block) inputs(block)[query] = blocks[block];
    }
  }

  // A last block may run past the keys and into the values, where it meets a query's padding.
  struct Score {
    template <int queries>
    [[gnu::noinline]] static void run(int /*first*/, CodeQueries& tile, Lookahead& shared_ahead) {
      const int blocks = tile.head_blocks();
      Lookahead ahead = shared_ahead;  // A copy, which can stay in registers.
      for (int position = tile.covered_.first; position < tile.covered_.end; position += kLanes) {
        const std::byte* keys =
            tile.piece_.pages[position / kPageTokens] + position % kPageTokens * 4;
        Floats sums[queries] = {};
        for (int block = 0; block < blocks; ++block, keys += kQuads * kKeyQuadBytes) {
          add_cached_block({{keys, keys + kQuads / 2 * kKeyQuadBytes}, kKeyQuadBytes},
                           tile.inputs(block), sums, ahead);
        }
        const Floats scales = load_scales(tile.piece_, 0, position);
        PLAIT_UNROLL
        for (int query = 0; query < queries; ++query) {
          store(&tile.scores_[query][position], sums[query] * scales);
        }
      }
      shared_ahead = ahead;
    }
  };

  // The shares take on the values' scales, which leaves bare codes to multiply.
  void round_shares(Lookahead& ahead) {
    const Range covered = covered_;
    for (int query = 0; query < count_; ++query) {
      weights_[query] = soften(piece_.layout, scores_[query], covered,
                               piece_.visible[first_ + query], state(query));
    }
    for (int at = covered.first; at < covered.end; at += kLanes) {
      advance(ahead);
      const Floats scales = load_scales(piece_, 1, at);
      for (int query = 0; query < count_; ++query) {
        store(&scores_[query][at], load(&scores_[query][at]) * scales);
      }
    }
    for (int query = 0; query < count_; ++query) {
      quantize(program::kQ8, {scores_[query] + covered.first, scores_[query] + covered.end},
               inputs(covered.first / kBlockColumns) + query, kMax);
    }
  }

  // Adds the weighted values to the states.
  struct Mix {
    template <int queries>
    [[gnu::noinline]] static void run(int /*first*/, CodeQueries& tile, Lookahead& shared_ahead) {
      static_assert(kBlockColumns == 2 * kPageTokens);
      const HeadLayout layout = tile.piece_.layout;
      const Range blocks{tile.covered_.first / kBlockColumns, tile.covered_.end / kBlockColumns};
      float* const states = tile.state(0);
      Lookahead ahead = shared_ahead;
      for (int dimension = 0; dimension < layout.value_stride(); dimension += kLanes) {
        const int offset = layout.code_bytes() + dimension * 4;
        Floats sums[queries] = {};
        for (int block = blocks.first; block < blocks.end; ++block) {
          const std::byte* const* pages = &tile.piece_.pages[2 * block];
          add_cached_block({{pages[0] + offset, pages[1] + offset}, layout.value_stride() * 4},
                           tile.inputs(block), sums, ahead);
        }
        PLAIT_UNROLL
        for (int query = 0; query < queries; ++query) {
          fold_sums(states + query * layout.state_floats() + dimension, sums[query],
                    tile.weights_[query]);
        }
      }
      shared_ahead = ahead;
    }
  };

  alignas(kCacheLineBytes) float scores_[kMax][kPieceTokens];
  ActivationBlock inputs_[std::max(kHeadBlocks, kPieceBlocks) * kMax];  // Queries, then shares.
  FoldWeights weights_[kMax];
  const PieceAttention& piece_;
  int first_;
  int count_;
  Range covered_;  // What any of them sees, in whole blocks.
};

}  // namespace plait::backend::cpu::PLAIT_ISA
