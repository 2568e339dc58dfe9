// How matmuls are cut into kernel calls and items of work. No result depends on it.
#pragma once
#include <algorithm>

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

// An item of a MatMul op's work is one chunk of tokens times a stretch of panels, counted through
// all the parts. A stretch's chunks are consecutive items, and so find its weights in the cache.
struct MatMulItems {
  int panels;
  int chunks;
  int together;  // One kernel call takes this many panels.
  int stretches;

  // A step waits for the last item, so stretches are short, unless that would narrow the calls.
  MatMulItems(int all_panels, int rows, int threads, bool side_by_side)
      : panels(all_panels),
        chunks(ceil_div(rows, kChunkTokens)),
        together(std::min(kPanelTokens / ceil_div(rows, chunks), kMaxPanels)),
        stretches(threads * std::min(ceil_div(panels, (side_by_side ? together : 2) * threads),
                                     kItemsPerThread * ceil_div(4, chunks))) {}

  int count() const { return stretches * chunks; }
  int chunk_of(int item) const { return item % chunks; }
  Range panels_of(int item) const { return part_of(panels, item / chunks, stretches); }
};

}  // namespace plait::backend::cpu
