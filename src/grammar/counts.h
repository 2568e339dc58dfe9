// A range of counts, as of a repetition or a length.
#pragma once
#include <climits>
#include <cstddef>

namespace plait::grammar {

inline constexpr int kUnbounded = INT_MAX;

struct Counts {
  int min = 0;
  int max = kUnbounded;

  bool has(size_t count) const { return count >= size_t(min) && count <= size_t(max); }
  bool operator==(const Counts&) const = default;
};

}  // namespace plait::grammar
