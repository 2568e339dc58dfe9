// The order of tokens, likeliest first and then by id, as integers. Every filter keeps the tokens
// down to some rank.
#pragma once
#include <algorithm>
#include <bit>
#include <cstdint>
#include <limits>

#include "base/types.h"

namespace plait::sampling {

// A logit as an integer that sorts as the float does.
using Level = std::int32_t;

constexpr Level flip_if_negative(std::int32_t bits) { return bits ^ ((bits >> 31) & 0x7FFFFFFF); }

// Adding zero turns -0 into 0, so that equal logits have equal levels.
constexpr Level to_level(float logit) {
  return flip_if_negative(std::bit_cast<std::int32_t>(logit + 0.0F));
}
constexpr float to_logit(Level level) { return std::bit_cast<float>(flip_if_negative(level)); }

inline constexpr Level kImpossible = to_level(-std::numeric_limits<float>::infinity());

// A level and a token id in one integer. Higher is better, and no two tokens have the same rank.
using Rank = std::int64_t;

inline constexpr int kIdBits = 24;
inline constexpr TokenId kLastId = (1 << kIdBits) - 1;

constexpr Rank rank_of(Level level, TokenId id) { return (Rank{level} << kIdBits) + kLastId - id; }
constexpr Level level_of(Rank rank) { return static_cast<Level>(rank >> kIdBits); }
constexpr TokenId id_of(Rank rank) { return kLastId - static_cast<TokenId>(rank & kLastId); }

// Every token with a finite logit has this rank or a higher one.
inline constexpr Rank kMinPossible = rank_of(kImpossible + 1, kLastId);

inline constexpr double kMinLogprob = -9999.0;  // JSON has no -infinity.

constexpr float keep_finite(double value) {
  constexpr double kMax = std::numeric_limits<float>::max();
  return static_cast<float>(std::clamp(value, -kMax, kMax));
}

// Exactly the tokens with this logit or a higher one reach the result.
constexpr Rank min_rank_at(double logit) { return rank_of(to_level(keep_finite(logit)), kLastId); }

}  // namespace plait::sampling
