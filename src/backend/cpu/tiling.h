// How matmuls are cut into kernel calls and items of work. No result depends on it.
#pragma once
#include "backend/cpu/kernels.h"

namespace plait::backend::cpu {

// Tokens are multiplied in chunks of at most this many. A chunk's sums then fit the first-level
// cache and its input the second, while unpacking a block costs under 2% of using it.
inline constexpr int kChunkTokens = 64;
inline constexpr int kItemsPerThread = 8;
// A kernel call's sums have room for this many panels times tokens.
inline constexpr int kPanelTokens = 128;
inline constexpr int kMaxPanels = 8;

inline Range part_of(int count, int part, int parts) {
  return {count * part / parts, count * (part + 1) / parts};
}

}  // namespace plait::backend::cpu
