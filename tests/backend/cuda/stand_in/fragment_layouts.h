// Which lane holds which element of a tensor core's operands, after NVIDIA's PTX manual. The
// emulator goes by these, and cute_layouts.cpp compares them with CuTe's.
#pragma once

namespace plait::stand_in {

// An element's lane, and its index in that lane's registers.
struct Holder {
  int lane;
  int index;
};

// `per_word` is 1 for mma.m16n8k8 on TF32, 2 for m16n8k16 on half floats, and 4 for m16n8k32 on
// bytes.
constexpr Holder holder_of_left(int per_word, int row, int depth) {
  const int word = depth / per_word;
  return {row % 8 * 4 + word % 4, (word / 4 * 2 + row / 8) * per_word + depth % per_word};
}
constexpr Holder holder_of_right(int per_word, int column, int depth) {
  const int word = depth / per_word;
  return {column * 4 + word % 4, word / 4 * per_word + depth % per_word};
}

constexpr int row_of_sum(Holder sum) { return sum.lane / 4 + sum.index / 2 * 8; }
constexpr int column_of_sum(Holder sum) { return sum.lane % 4 * 2 + sum.index % 2; }

// ldmatrix.x4, in 16-bit elements: the lane that points to the row, and the index in that row.
constexpr Holder source_of_loaded(bool is_transposed, Holder loaded) {
  const int first_lane = loaded.index / 2 * 8;
  const int across = loaded.lane % 4 * 2 + loaded.index % 2;
  return is_transposed ? Holder{first_lane + across, loaded.lane / 4}
                       : Holder{first_lane + loaded.lane / 4, across};
}

}  // namespace plait::stand_in
