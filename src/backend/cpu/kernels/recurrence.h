// Kernels for the recurrent ops. backend/recurrence.h explains the state.
//
// delta_rule() computes the gated delta rule in a chunkwise form, with chunks of 16 positions
// (after Yang et al., "Parallelizing Linear Transformers with the Delta Rule over Sequence Length",
// 2024). One small GEMM multiplies all of the chunk's keys and queries by the state matrix, and
// another by the chunk's keys. The updates then follow by forward substitution, token by token, and
// a last GEMM adds them to the matrix.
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
struct SmallMatMul {
  const float* left;
  int left_stride;
  const float* right;
  int depth;
  int width;
  float* out;
  const float* start = nullptr;  // It may be `out`.
  float start_weight = 0;
};

struct SmallMatMulTile {
  template <int rows>
  static void run(int first_row, const SmallMatMul& job) {
    run_from<rows, std::min(8U, std::bit_floor(unsigned{kAccumulators} / rows))>(first_row, 0, job);
  }

  template <int rows, int columns>
  static void run_from(int first_row, int first_column, const SmallMatMul& job) {
    const int width = job.width;
    Lookahead nothing;
    for (; first_column + columns * kLanes <= width; first_column += columns * kLanes) {
      const int corner = first_row * width + first_column;
      Floats sums[rows][columns];
      const float* right[columns];
      PLAIT_UNROLL
      for (int column = 0; column < columns; ++column) {
        right[column] = job.right + first_column + column * kLanes;
        PLAIT_UNROLL
        for (int row = 0; row < rows; ++row) {
          const int at = corner + row * width + column * kLanes;
          sums[row][column] =
              job.start != nullptr ? load(job.start + at) * job.start_weight : Floats{};
        }
      }
      accumulate(sums, job.left + first_row * job.left_stride, job.left_stride, right, width,
                 {0, job.depth}, nothing);
      PLAIT_UNROLL
      for (int row = 0; row < rows; ++row) {
        PLAIT_UNROLL
        for (int column = 0; column < columns; ++column) {
          store(job.out + corner + row * width + column * kLanes, sums[row][column]);
        }
      }
    }
    if constexpr (columns > 1) run_from<rows, columns / 2>(first_row, first_column, job);
  }
};

inline void small_matmul(int rows, const SmallMatMul& job) {
  run_tiles<SmallMatMulTile, 4>(rows, job);
}

// Scales a head to the given length. `out` is padded with zeros to a multiple of kSumLanes.
inline void l2_normalize(std::span<const float> head, float length, float* out) {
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

inline void apply_journal(const DeltaBlock& block, const DeltaLayout& layout, float* scratch) {
  const CumulativeDecay decayed({block.state + layout.decays_at, kPageTokens});
  const float* const updates = block.state + layout.updates_at;
  for (int token = 0; token < kPageTokens; ++token) {
    for (int at = token * layout.stride; at < (token + 1) * layout.stride; at += kLanes) {
      store(scratch + at, load(updates + at) * decayed.of_updates[token]);
    }
  }
  small_matmul(block.shape.key_size,
               {block.state + layout.keys_at, kPageTokens, scratch, kPageTokens, layout.stride,
                block.next_state, block.state, decayed.of_matrix});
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
  // The matmuls below walk down columns, which the hardware prefetcher would not predict.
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
    l2_normalize(block.keys[row], 1, key);
    l2_normalize(block.queries[row], 1 / std::sqrt(static_cast<float>(key_size)),
                 key + probe_stride);
    for (int at = 0; at < key_size; ++at) keys[at * kPageTokens + token] = key[at];
    decays[token] = delta_decay(block.a_log, block.dts[row][0]);
  }
  small_matmul(2 * count, {probes, probe_stride, block.state, key_size, layout.stride, recalled});
  small_matmul(2 * count, {probes, probe_stride, keys, key_size, kPageTokens, scores});

  for (int row = 0; row < count; ++row) {
    const int token = block.tokens.first + row;
    const CumulativeDecay decayed({decays, static_cast<size_t>(token) + 1});
    float* const weights = scores + 2 * row * kPageTokens;
    for (int at = 0; at < 2 * kPageTokens; at += kLanes) {
      store(weights + at, load(weights + at) * load(&decayed.of_updates[at % kPageTokens]));
    }
    float* const by_key = recalled + 2 * row * layout.stride;
    float* const by_query = by_key + layout.stride;
    small_matmul(1, {weights, 0, updates, token, layout.stride, by_key, by_key, decayed.of_matrix});

    float* const update = updates + token * layout.stride;
    const float beta = delta_beta(block.betas[row][0]);
    std::fill(std::copy_n(block.values[row].data(), block.values.width, update),
              update + layout.stride, 0.0F);
    for (int at = 0; at < layout.stride; at += kLanes) {
      store(update + at, (load(update + at) - load(by_key + at)) * beta);
    }
    small_matmul(1, {weights + kPageTokens, 0, updates, token + 1, layout.stride, by_query,
                     by_query, decayed.of_matrix});
    std::copy_n(by_query, block.out.width, block.out[row].data());
  }
  if (block.tokens.end == kPageTokens) apply_journal(block, layout, recalled);
}

}  // namespace plait::backend::cpu::PLAIT_ISA
