// The small types and constants that every layer uses.
#pragma once
#include <cstdint>

namespace plait {

using TokenId = std::int32_t;

// A page holds the keys and values of this many consecutive tokens, for one cache group.
inline constexpr int kPageTokens = 16;
using PageId = std::int32_t;
inline constexpr PageId kNoPage = -1;

template <class T, class U>
constexpr T ceil_div(T value, U divisor) {
  return static_cast<T>((value + divisor - 1) / divisor);
}

template <class T, class U>
constexpr T round_up(T value, U multiple) {
  return static_cast<T>(ceil_div(value, multiple) * multiple);
}

}  // namespace plait
