// The operands of tensor cores. Lane 4 * g + t has a part of the rows g and g + 8 on the left, and
// of column g on the right. Its sums are the columns 2 * t and 2 * t + 1 of those rows.
#pragma once
#include "backend/cuda/built_ins.cuh"

#define LOAD_LEFT(fragment, words, at) fragment = load_left(&words[at])
#define LOAD_RIGHT(fragment, words, at) fragment = load_right(&words[at])
#define LOAD_FOR_ROWS(fragment, words, at) fragment = load_for_rows(&words[at])
#define LOAD_FOR_COLUMNS(fragment, words, at) fragment = load_for_columns(&words[at])
#define STORE_SUMS(fragment, words, at, stride) store_sums(fragment, &words[at], stride)

namespace plait::backend::cuda {

constexpr int kFragmentRows = 16;
constexpr int kFragmentColumns = 8;
constexpr int kFragmentDepth = 32;

struct LeftFragment {
  uint words[4];
};

struct RightFragment {
  uint words[2];
};

struct SumFragment {
  int sums[4];

  SumFragment() = default;
  FN explicit SumFragment(int all) : sums{all, all, all, all} {}
  FN SumFragment(uint a, uint b, uint c, uint d) : sums{int(a), int(b), int(c), int(d)} {}

  FN int length() const { return 4; }
  FN int& operator[](int at) { return sums[at]; }
};

FN uint fragment_lane() { return threadIdx.x % 32; }

// The tensor core expects words t and t + 4. Any order gives the same sum if both sides use it, and
// neighbours take one load.
FN uvec2 load_pair(const uint* words, uint pair) {
  return reinterpret_cast<const uvec2*>(words)[pair];
}

FN LeftFragment load_left(const uint* rows) {
  const uvec2 upper = load_pair(rows, fragment_lane());
  const uvec2 lower = load_pair(rows, fragment_lane() + 32);
  return {{upper.x, lower.x, upper.y, lower.y}};
}

FN RightFragment load_right(const uint* columns) {
  const uvec2 pair = load_pair(columns, fragment_lane());
  return {{pair.x, pair.y}};
}

FN SumFragment load_for_rows(const uint* words) {
  const uint upper = words[fragment_lane() / 4];
  const uint lower = words[fragment_lane() / 4 + 8];
  return {upper, upper, lower, lower};
}

FN SumFragment load_for_columns(const uint* words) {
  const uvec2 pair = load_pair(words, fragment_lane() % 4);
  return {pair.x, pair.y, pair.x, pair.y};
}

FN void store_sums(SumFragment fragment, uint* words, int stride) {
  UNROLL for (int at = 0; at < 4; ++at) {
    words[(fragment_lane() / 4 + at / 2 * 8) * stride + fragment_lane() % 4 * 2 + at % 2] =
        uint(fragment[at]);
  }
}

FN SumFragment multiply_fragments(LeftFragment left, RightFragment right, SumFragment sums) {
  multiply_bytes(left.words, right.words, sums.sums);
  return sums;
}

}  // namespace plait::backend::cuda
