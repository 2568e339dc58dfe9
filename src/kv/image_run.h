// Where a sequence has an image's embeddings in place of those of its tokens.
#pragma once
#include <algorithm>
#include <array>
#include <cstdint>
#include <span>

#include "base/types.h"

namespace plait::kv {

using ImageHash = std::array<std::uint8_t, 32>;

// Consecutive placeholder tokens. An image has one or more runs, which take its rows of embeddings
// in order.
struct ImageRun {
  int start = 0;  // A position in the sequence.
  int length = 0;
  ImageHash hash{};   // With the model, it decides all of the image's rows.
  int first_row = 0;  // It counts the rows of the image's earlier runs.
  // Its tokens see each other both ways, so no step and no cache hit may end inside it.
  bool is_two_way = false;
  // For M-RoPE, the width of its grid. With 0, it has the positions of any other tokens.
  int columns = 0;
  int image = 0;  // It counts the sequence's earlier images.

  int end() const { return start + length; }
};

// A sequence's runs ascend, and do not overlap.
using ImageRuns = std::span<const ImageRun>;

// The runs that have a token at `position` or later.
inline ImageRuns runs_from(ImageRuns runs, int position) {
  return {std::ranges::upper_bound(runs, position, {}, &ImageRun::end), runs.end()};
}

inline ImageRuns runs_starting_in(ImageRuns runs, int block) {
  return {std::ranges::lower_bound(runs, block * kPageTokens, {}, &ImageRun::start),
          std::ranges::lower_bound(runs, (block + 1) * kPageTokens, {}, &ImageRun::start)};
}

// With M-RoPE, a run takes only as many of RoPE's positions as its grid's longer side. This gives
// how far the runs that end by `position` have moved it.
inline int rope_shift_at(ImageRuns runs, int position) {
  int shift = 0;
  for (const ImageRun& run : runs) {
    if (run.end() > position) break;
    if (run.columns > 0) shift += std::max(run.columns, run.length / run.columns) - run.length;
  }
  return shift;
}

// Gives `length`, or the start of the two-way run that it would cut.
inline int uncut_length(ImageRuns runs, int length) {
  runs = runs_from(runs, length);
  return !runs.empty() && runs[0].is_two_way ? std::min(runs[0].start, length) : length;
}

}  // namespace plait::kv
