// How recurrent ops keep their states in main memory, and the arithmetic of their gates.
//
// Linear attention never rewrites its matrix within a block of 16 positions. Each token adds its
// key and its update to a journal, and reads the matrix and the journal so far. The block's last
// token applies the journal to the matrix. A state can therefore be rewound within its block for
// free, as after a rejected draft, and since blocks start at fixed positions, chunked prefill
// changes no bit.
#pragma once
#include <algorithm>
#include <array>
#include <cmath>
#include <span>

#include "backend/arithmetic.h"
#include "base/math.h"
#include "program/ops.h"

namespace plait::backend {

// A Convolve op's state is rows of its input: those before the block that it can see, then the
// block's own.
inline int history_rows(const program::Convolve& op) { return op.taps - 1 + kPageTokens; }

// One value head's part of a LinearAttention op's state, in floats.
struct StateLayout {
  explicit StateLayout(const program::LinearAttention& op)
      : stride(round_up(op.shape.value_size, kSumLanes)),
        key_stride(round_up(op.shape.key_size, kSumLanes)),
        keys_at(op.shape.key_size * stride),
        updates_at(keys_at +
                   (op.decays_by_channel() ? key_stride : op.shape.key_size) * kPageTokens),
        decays_at(updates_at + kPageTokens * stride),
        floats(decays_at + (op.decays_by_channel() ? key_stride : 1) * kPageTokens) {}

  // This is the stride of a row of values. The matrix comes first, as [key channel][value].
  int stride;
  // With a decay for each channel, keys and decays are [token][key channel], padded to this.
  int key_stride;
  int keys_at;     // [key channel][token]
  int updates_at;  // [token][value]
  int decays_at;   // [token]
  int floats;
};

inline constexpr float kUnitLengthEpsilon = 1e-6F;

// A smaller decay counts as 0, so that multiplying two of them gives no subnormal number.
inline constexpr float kNegligibleDecay = 1e-18F;

inline float flush_to_zero(float x) { return std::abs(x) < kNegligibleDecay ? 0 : x; }

inline float decay_by(float rate, float step) { return flush_to_zero(math::exp(-rate * step)); }

// The step of a rule that has one dt for each head.
inline float head_step(const program::LinearAttention& op, float dt) {
  const float softplus = dt > 20 ? dt : static_cast<float>(math::log(1.0 + math::exp(dt)));
  if (op.is_delta_rule()) return softplus;
  return std::clamp(softplus, op.limits.min_step, op.limits.max_step);
}

// A dt for each channel needs a softplus that vectors can repeat: max(x, 0) + log(1 + y) with
// y = exp(-|x|). That logarithm is z * P(z * z) with z = y / (2 + y), from the series of atanh.
inline constexpr std::array<float, 7> kSoftplusPolynomial = {  // Highest power first.
    2.0F / 13, 2.0F / 11, 2.0F / 9, 2.0F / 7, 2.0F / 5, 2.0F / 3, 2};

inline float delta_beta(float logit) { return 1 / (1 + math::exp(-logit)); }

// How far the matrix and each earlier update have decayed by one of a block's tokens, if a head has
// one decay. With one for each channel, the key or query that reads them is decayed instead, from
// the newest token back. Neither way divides, so a decay may be 0.
struct CumulativeDecay {
  // `decays` runs from the block's first token to that one.
  explicit CumulativeDecay(std::span<const float> decays) {
    for (size_t token = decays.size(); token-- > 0;) {
      of_updates[token] = of_matrix;
      of_matrix = flush_to_zero(of_matrix * decays[token]);
    }
  }

  float of_matrix = 1;
  std::array<float, kPageTokens> of_updates{};
};

}  // namespace plait::backend
