// Kernels for the recurrent ops. backend/recurrence.h explains the state.
#pragma once
#include "backend/cpu/kernels/vectors.h"

namespace plait::backend::cpu::PLAIT_ISA {

inline void convolve(const float* filters, int taps, const float* seen, int stride,
                     std::span<float> out) {
  for (size_t at = 0; at < out.size(); at += kLanes) {
    Floats sum{};
    for (int tap = 0; tap < taps; ++tap) {
      sum = fma(load(filters + tap * kFilterColumns + at), load(seen + tap * stride + at), sum);
    }
    store(&out[at], sum);
  }
}

// out = start * start_weight + left * right. All but `left` have dense rows of `width`.
struct SmallProduct {
  const float* left;
  int left_stride;
  const float* right;
  int depth;
  int width;
  float* out;
  const float* start = nullptr;  // May be `out`.
  float start_weight = 0;
};

struct SmallProductTile {
  template <int rows>
  static void run(int first_row, const SmallProduct& product) {
    run_from<rows, std::min(8U, std::bit_floor(unsigned{kAccumulators} / rows))>(first_row, 0,
                                                                                 product);
  }

  template <int rows, int columns>
  static void run_from(int first_row, int first_column, const SmallProduct& product) {
    const int width = product.width;
    Lookahead nothing;
    for (; first_column + columns * kLanes <= width; first_column += columns * kLanes) {
      const int corner = first_row * width + first_column;
      Floats sums[rows][columns];
      const float* right[columns];
      PLAIT_UNROLL
      for (int column = 0; column < columns; ++column) {
        right[column] = product.right + first_column + column * kLanes;
        PLAIT_UNROLL
        for (int row = 0; row < rows; ++row) {
          const int at = corner + row * width + column * kLanes;
          sums[row][column] =
              product.start != nullptr ? load(product.start + at) * product.start_weight : Floats{};
        }
      }
      accumulate(sums, product.left + first_row * product.left_stride, product.left_stride, right,
                 width, {0, product.depth}, nothing);
      PLAIT_UNROLL
      for (int row = 0; row < rows; ++row) {
        PLAIT_UNROLL
        for (int column = 0; column < columns; ++column) {
          store(product.out + corner + row * width + column * kLanes, sums[row][column]);
        }
      }
    }
    if constexpr (columns > 1) run_from<rows, columns / 2>(first_row, first_column, product);
  }
};

inline void multiply_small(int rows, const SmallProduct& product) {
  run_tiles<SmallProductTile, 4>(rows, product);
}

// `out` is filled up to whole lanes.
inline void set_length(std::span<const float> head, float length, float* out) {
  const int size = round_up(static_cast<int>(head.size()), kSumLanes);
  std::fill(std::copy(head.begin(), head.end(), out), out + size, 0.0F);
  LaneSums squares{};
  for (int at = 0; at < size; at += kSumLanes) {
    PLAIT_UNROLL
    for (int part = 0; part < kSumVectors; ++part) {
      const Floats x = load(out + at + part * kLanes);
      squares.parts[part] = fma(x, x, squares.parts[part]);
    }
  }
  const float factor = length / std::sqrt(sum_of(squares) + kUnitLengthEpsilon);
  for (int at = 0; at < size; at += kLanes) store(out + at, load(out + at) * factor);
}

inline void fold_journal(const DeltaBlock& block, const DeltaLayout& layout, float* scratch) {
  const Remains remains({block.state + layout.decays_at, kPageTokens});
  const float* const updates = block.state + layout.updates_at;
  for (int token = 0; token < kPageTokens; ++token) {
    for (int at = token * layout.stride; at < (token + 1) * layout.stride; at += kLanes) {
      store(scratch + at, load(updates + at) * remains.of_updates[token]);
    }
  }
  multiply_small(block.shape.key_size,
                 {block.state + layout.keys_at, kPageTokens, scratch, kPageTokens, layout.stride,
                  block.next_state, block.state, remains.of_matrix});
}

inline void delta_rule(const DeltaBlock& block) {
  constexpr int kMaxSize = program::DeltaRule::kMaxHeadSize;
  const DeltaLayout layout(block.shape);
  const int key_size = block.shape.key_size;
  const int probe_stride = round_up(key_size, kSumLanes);
  const int count = block.tokens.end - block.tokens.first;
  float* const keys = block.state + layout.keys_at;
  float* const updates = block.state + layout.updates_at;
  float* const decays = block.state + layout.decays_at;
  // The products below walk down columns, which the processor would not see coming.
  for (int at = 0; block.is_cold && at < layout.floats; at += kCacheLineBytes / sizeof(float)) {
    __builtin_prefetch(block.state + at, 0, 2);
  }

  // A token probes the state twice: with its key, then with its query.
  alignas(kCacheLineBytes) float probes[2 * kPageTokens * kMaxSize];
  alignas(kCacheLineBytes) float recalled[2 * kPageTokens * kMaxSize];
  alignas(kCacheLineBytes) float scores[2 * kPageTokens * kPageTokens];
  for (int row = 0; row < count; ++row) {
    const int token = block.tokens.first + row;
    float* const key = probes + 2 * row * probe_stride;
    set_length(block.keys[row], 1, key);
    set_length(block.queries[row], 1 / std::sqrt(static_cast<float>(key_size)), key + probe_stride);
    for (int at = 0; at < key_size; ++at) keys[at * kPageTokens + token] = key[at];
    decays[token] = delta_decay(block.a_log, block.dts[row][0]);
  }
  multiply_small(2 * count, {probes, probe_stride, block.state, key_size, layout.stride, recalled});
  multiply_small(2 * count, {probes, probe_stride, keys, key_size, kPageTokens, scores});

  for (int row = 0; row < count; ++row) {
    const int token = block.tokens.first + row;
    const Remains remains({decays, static_cast<size_t>(token) + 1});
    float* const weights = scores + 2 * row * kPageTokens;
    for (int at = 0; at < 2 * kPageTokens; at += kLanes) {
      store(weights + at, load(weights + at) * load(&remains.of_updates[at % kPageTokens]));
    }
    float* const by_key = recalled + 2 * row * layout.stride;
    float* const by_query = by_key + layout.stride;
    multiply_small(1,
                   {weights, 0, updates, token, layout.stride, by_key, by_key, remains.of_matrix});

    float* const update = updates + token * layout.stride;
    const float beta = delta_beta(block.betas[row][0]);
    std::fill(std::copy_n(block.values[row].data(), block.values.width, update),
              update + layout.stride, 0.0F);
    for (int at = 0; at < layout.stride; at += kLanes) {
      store(update + at, (load(update + at) - load(by_key + at)) * beta);
    }
    multiply_small(1, {weights + kPageTokens, 0, updates, token + 1, layout.stride, by_query,
                       by_query, remains.of_matrix});
    std::copy_n(by_query, block.out.width, block.out[row].data());
  }
  if (block.tokens.end == kPageTokens) fold_journal(block, layout, recalled);
}

}  // namespace plait::backend::cpu::PLAIT_ISA
