// How recurrent ops keep their states in main memory, and the arithmetic of their gates.
//
// The delta rule never rewrites its matrix within a block of 16 positions. Each token adds its key
// and its update to a journal, and reads the matrix and the journal so far. The block's last token
// applies the journal to the matrix. A state can therefore be rewound within its block for free, as
// after a rejected draft, and since blocks start at fixed positions, chunked prefill changes no
// bit.
#pragma once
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

// One value head's part of a DeltaRule op's state, in floats.
struct DeltaLayout {
  explicit DeltaLayout(const program::DeltaRule::Shape& shape)
      : stride(round_up(shape.value_size, kSumLanes)),
        keys_at(shape.key_size * stride),
        updates_at(keys_at + shape.key_size * kPageTokens),
        decays_at(updates_at + kPageTokens * stride),
        floats(decays_at + kPageTokens) {}

  // This is the stride of a row of values. The matrix comes first, as [key dimension][value].
  int stride;
  int keys_at;     // [key dimension][token]
  int updates_at;  // [token][value]
  int decays_at;   // [token]
  int floats;
};

inline constexpr float kUnitLengthEpsilon = 1e-6F;

// A smaller decay counts as 0, so that multiplying two of them gives no subnormal number.
inline float flush_to_zero(float decay) { return decay < 1e-18F ? 0 : decay; }

inline float delta_decay(float a_log, float dt) {
  const float softplus = dt > 20 ? dt : static_cast<float>(math::log(1.0 + math::exp(dt)));
  return flush_to_zero(math::exp(-math::exp(a_log) * softplus));
}

inline float delta_beta(float logit) { return 1 / (1 + math::exp(-logit)); }

// How far the matrix and each earlier update have decayed by one of a block's tokens.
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
