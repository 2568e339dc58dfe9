// Kernels for the recurrent ops. backend/recurrence.h explains the state.
//
// linear_attention() works in a chunkwise form, with chunks of 16 positions (after Yang et al.,
// "Parallelizing Linear Transformers with the Delta Rule over Sequence Length", 2024). One small
// GEMM multiplies all of the chunk's queries, and for a delta rule its keys, by the state matrix.
// They are also scored against the chunk's keys. The updates then follow by forward substitution,
// token by token, and a last GEMM adds them to the matrix.
#pragma once
#include "backend/cpu/kernels/small_matmul.h"

namespace plait::backend::cpu::PLAIT_ISA {

inline void convolve(const float* filters, int taps, const float* seen, int stride,
                     std::span<float> out) {
  for (size_t at = 0; at < out.size(); at += kLanes) {
    Floats sum = load(filters + taps * kFilterColumns + at);
    for (int tap = 0; tap < taps; ++tap) {
      sum = fma(load(filters + tap * kFilterColumns + at), load(seen + tap * stride + at), sum);
    }
    store(&out[at], sum);
  }
}

// Returns the size of `out`, which is padded with zeros to a multiple of kSumLanes.
inline int copy_padded(std::span<const float> head, float* out) {
  const int size = round_up(static_cast<int>(head.size()), kSumLanes);
  std::fill(std::copy(head.begin(), head.end(), out), out + size, 0.0F);
  return size;
}

PLAIT_INLINE float sum_of_products(const float* left, const float* right, int size) {
  LaneSums sums{};
  for (int at = 0; at < size; at += kSumLanes) {
    PLAIT_UNROLL
    for (int part = 0; part < kSumVectors; ++part) {
      const int lane = at + part * kLanes;
      sums.parts[part] = fma(load(left + lane), load(right + lane), sums.parts[part]);
    }
  }
  return sum_of(sums);
}

// A delta rule scales each key and query to the given length.
inline void load_probe(const RecurrenceBlock& block, std::span<const float> head, float length,
                       float* out) {
  const int size = copy_padded(head, out);
  if (!block.op.is_delta_rule()) return;
  const float factor = length / std::sqrt(sum_of_products(out, out, size) + kUnitLengthEpsilon);
  for (int at = 0; at < size; at += kLanes) store(out + at, load(out + at) * factor);
}

PLAIT_INLINE Floats flush_negligible(Floats x) { return abs(x) < kNegligibleDecay ? Floats{} : x; }

PLAIT_INLINE Floats channel_softplus(Floats x) {
  const Floats power = exp(-abs(x));
  const Floats z = power / (2 + power);
  Floats series{};
  PLAIT_UNROLL
  for (const float term : kSoftplusPolynomial) series = fma(series, z * z, splat(term));
  return fma(series, z, x > 0 ? x : Floats{});
}

// Each holds a row for each token's query and, under a delta rule, one for its key before that.
struct Probes {
  static constexpr int kRows = 2 * kPageTokens;

  alignas(kCacheLineBytes) float channels[kRows * program::LinearAttention::kMaxHeadSize];
  alignas(kCacheLineBytes) float recalled[kRows * program::LinearAttention::kMaxHeadSize];
  alignas(kCacheLineBytes) float of_updates[kRows * kPageTokens];
  float of_matrix[kPageTokens];  // These two have one entry for each token.
  float steps[kPageTokens];
};

inline int probes_per_token(const RecurrenceBlock& block) {
  return block.op.is_delta_rule() ? 2 : 1;
}

// Journals the keys and decays, and scores the probes against them, for a head with one decay.
inline void score_by_head(const RecurrenceBlock& block, const StateLayout& layout, Probes& probes) {
  const int key_size = block.op.shape.key_size;
  const int count = block.tokens.end - block.tokens.first;
  const int each = probes_per_token(block);
  float* const keys = block.state + layout.keys_at;
  float* const decays = block.state + layout.decays_at;
  const float rate = math::exp(*block.a_log);
  for (int row = 0; row < count; ++row) {
    const int token = block.tokens.first + row;
    const float* const key =
        each == 2 ? probes.channels + 2 * row * layout.key_stride : block.keys[row].data();
    for (int at = 0; at < key_size; ++at) keys[at * kPageTokens + token] = key[at];
    probes.steps[row] = head_step(block.op, block.dts[row][0]);
    decays[token] = decay_by(rate, probes.steps[row]);
  }
  small_matmul(each * count, {probes.channels, layout.key_stride, keys, key_size, kPageTokens,
                              probes.of_updates});
  for (int row = 0; row < count; ++row) {
    const CumulativeDecay decayed({decays, static_cast<size_t>(block.tokens.first + row) + 1});
    probes.of_matrix[row] = decayed.of_matrix;
    float* const scores = probes.of_updates + each * row * kPageTokens;
    for (int at = 0; at < each * kPageTokens; at += kLanes) {
      store(scores + at, load(scores + at) * load(&decayed.of_updates[at % kPageTokens]));
    }
  }
}

// The same for a decay in each channel. It leaves the probes decayed to the block's start.
inline void score_by_channel(const RecurrenceBlock& block, const StateLayout& layout,
                             Probes& probes) {
  const bool is_rwkv = !block.op.is_delta_rule();
  const int size = layout.key_stride;
  const int each = probes_per_token(block);
  float* const keys = block.state + layout.keys_at;
  float* const decays = block.state + layout.decays_at;
  // Nothing has been recalled yet, so that memory is free.
  float* const a_log = probes.recalled;
  float* const bonus = a_log + size;
  float* const favoured = bonus + size;
  if (is_rwkv) {
    copy_padded({block.a_log, static_cast<size_t>(block.keys.width)}, a_log);
    copy_padded({block.bonus, static_cast<size_t>(block.keys.width)}, bonus);
  }
  const float rate = math::exp(*block.a_log);
  for (int row = 0, token = block.tokens.first; token < block.tokens.end; ++row, ++token) {
    float* const key = keys + token * size;
    float* const decay = decays + token * size;
    float* const first_probe = probes.channels + each * row * size;
    copy_padded(is_rwkv ? block.keys[row] : std::span(first_probe, size), key);
    std::fill(decay + copy_padded(block.dts[row], decay), decay + size, 0.0F);
    for (int at = 0; at < size; at += kLanes) {
      const Floats dt = load(decay + at);
      const Floats power = is_rwkv ? exp(min(splat(math::kExpMax), load(a_log + at) + dt))
                                   : rate * channel_softplus(dt);
      store(decay + at, flush_negligible(exp(-power)));
      if (is_rwkv) store(favoured + at, load(key + at) * load(bonus + at));
    }
    probes.of_matrix[row] = probes.steps[row] = 1;
    for (int index = 0; index < each; ++index) {
      float* const probe = first_probe + index * size;
      float* const scores = probes.of_updates + (each * row + index) * kPageTokens;
      if (is_rwkv) scores[token] = sum_of_products(probe, favoured, size);
      for (int past = is_rwkv ? token - 1 : token; past >= 0; --past) {
        scores[past] = sum_of_products(probe, keys + past * size, size);
        for (int at = 0; at < size; at += kLanes) {
          store(probe + at, flush_negligible(load(probe + at) * load(decays + past * size + at)));
        }
      }
    }
  }
}

inline void apply_journal_by_head(const RecurrenceBlock& block, const StateLayout& layout,
                                  float* scratch) {
  const CumulativeDecay decayed({block.state + layout.decays_at, kPageTokens});
  const float* const updates = block.state + layout.updates_at;
  for (int token = 0; token < kPageTokens; ++token) {
    for (int at = token * layout.stride; at < (token + 1) * layout.stride; at += kLanes) {
      store(scratch + at, load(updates + at) * decayed.of_updates[token]);
    }
  }
  small_matmul(block.keys.width, {block.state + layout.keys_at, kPageTokens, scratch, kPageTokens,
                                  layout.stride, block.next_state, block.state, decayed.of_matrix});
}

inline void apply_journal_by_channel(const RecurrenceBlock& block, const StateLayout& layout,
                                     float* scratch) {
  for (int first = 0; first < block.keys.width; first += kLanes) {
    Floats left = splat(1.0F);
    for (int token = kPageTokens - 1; token >= 0; --token) {
      const float* const entry = block.state + token * layout.key_stride + first;
      const Floats key = load(entry + layout.keys_at) * left;
      PLAIT_UNROLL
      for (int lane = 0; lane < kLanes; ++lane) {
        scratch[(first + lane) * kPageTokens + token] = key[lane];
      }
      left = flush_negligible(left * load(entry + layout.decays_at));
    }
    for (int channel = first; channel < std::min(first + kLanes, block.keys.width); ++channel) {
      const float decay = left[channel - first];
      for (int at = channel * layout.stride; at < (channel + 1) * layout.stride; at += kLanes) {
        store(block.next_state + at, load(block.state + at) * decay);
      }
    }
  }
  small_matmul(block.keys.width,
               {scratch, kPageTokens, block.state + layout.updates_at, kPageTokens, layout.stride,
                block.next_state, block.next_state, 1});
}

// Writes one token's update to the journal, and its result.
inline void finish_token(const RecurrenceBlock& block, const StateLayout& layout, Probes& probes,
                         int row) {
  const int token = block.tokens.first + row;
  float* const updates = block.state + layout.updates_at;
  const auto add_journal = [&](int probe, int tokens) {
    float* const sums = probes.recalled + probe * layout.stride;
    small_matmul(1, {probes.of_updates + probe * kPageTokens, 0, updates, tokens, layout.stride,
                     sums, sums, probes.of_matrix[row]});
    return sums;
  };
  float* const update = updates + token * layout.stride;
  copy_padded(block.values[row], update);
  if (block.op.is_delta_rule()) {
    const float* const known = add_journal(2 * row, token);
    const float beta = delta_beta(block.betas[row][0]);
    for (int at = 0; at < layout.stride; at += kLanes) {
      store(update + at, (load(update + at) - load(known + at)) * beta);
    }
  } else {
    for (int at = 0; at < layout.stride; at += kLanes) {
      store(update + at, load(update + at) * probes.steps[row]);
    }
  }
  float* const answer = add_journal(probes_per_token(block) * (row + 1) - 1, token + 1);
  if (block.op.rule == program::LinearAttention::Rule::mamba) {
    float* const value = probes.channels;  // The probes have done their work.
    copy_padded(block.values[row], value);
    for (int at = 0; at < layout.stride; at += kLanes) {
      store(answer + at, fma(splat(*block.bonus), load(value + at), load(answer + at)));
    }
  }
  std::copy_n(answer, block.out.width, block.out[row].data());
}

inline void linear_attention(const RecurrenceBlock& block) {
  const StateLayout layout(block.op);
  const int key_size = block.op.shape.key_size;
  const int count = block.tokens.end - block.tokens.first;
  const int each = probes_per_token(block);
  // The matmuls below walk down columns, which the hardware prefetcher would not predict.
  for (int at = 0; block.is_cold && at < layout.floats; at += kCacheLineBytes / sizeof(float)) {
    __builtin_prefetch(block.state + at, 0, 2);
  }

  Probes probes;  // NOLINT(*-member-init): each part is filled before it is read.
  const float query_length = 1 / std::sqrt(static_cast<float>(key_size));
  for (int row = 0; row < count; ++row) {
    float* const query = probes.channels + (each * (row + 1) - 1) * layout.key_stride;
    if (each == 2) load_probe(block, block.keys[row], 1, query - layout.key_stride);
    load_probe(block, block.queries[row], query_length, query);
  }
  const bool by_channel = block.op.decays_by_channel();
  (by_channel ? score_by_channel : score_by_head)(block, layout, probes);
  small_matmul(each * count, {probes.channels, layout.key_stride, block.state, key_size,
                              layout.stride, probes.recalled});
  for (int row = 0; row < count; ++row) finish_token(block, layout, probes, row);
  if (block.tokens.end < kPageTokens) return;
  (by_channel ? apply_journal_by_channel : apply_journal_by_head)(block, layout, probes.recalled);
}

}  // namespace plait::backend::cpu::PLAIT_ISA
