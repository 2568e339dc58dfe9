// mma.sync and ldmatrix, by the layouts of fragment_layouts.h.
#include <array>

#include "backend/cuda/stand_in/fragment_layouts.h"
#include "backend/cuda/stand_in/ptx.h"

namespace plait::stand_in {
namespace {

int own_lane() {
  expect(warp_size == 32, "tensor cores need warps of 32");
  return static_cast<int>(thread_index.x % 32);
}

template <class Element>
Element element_of(const Offer* lanes, Holder holder, int first_word = 0) {
  Element element;
  const auto* bytes = reinterpret_cast<const char*>(&lanes[holder.lane][first_word]);
  std::memcpy(&element, bytes + sizeof element * holder.index, sizeof element);
  return element;
}

double value_of(std::int8_t x) { return x; }
double value_of(Half x) { return to_float(x); }
double value_of(float x) { return x; }

// Lane 0 is the first to go on once all have met, so it multiplies for all.
template <class Element>
double product_for(const Offer* lanes, Holder sum) {
  constexpr int kPerWord = 4 / sizeof(Element);
  constexpr int kDepth = 8 * kPerWord;
  static std::array<std::array<double, 8>, 16> products;
  if (sum.lane == 0 && sum.index == 0) {
    products = {};
    for (int depth = 0; depth < kDepth; ++depth) {
      std::array<double, 8> right;
      for (int column = 0; column < 8; ++column) {
        right[column] =
            value_of(element_of<Element>(lanes, holder_of_right(kPerWord, column, depth), 4));
      }
      for (int row = 0; row < 16; ++row) {
        const double left =
            value_of(element_of<Element>(lanes, holder_of_left(kPerWord, row, depth)));
        for (int column = 0; column < 8; ++column) products[row][column] += left * right[column];
      }
    }
  }
  return products[row_of_sum(sum)][column_of_sum(sum)];
}

template <class Element, class Sum>
void add_products(const unsigned* a, const unsigned* b, Sum* sums) {
  const Offer* lanes = meet_warp({a[0], a[1], a[2], a[3], b[0], b[1]});
  for (int at = 0; at < 4; ++at) {
    sums[at] = static_cast<Sum>(sums[at] + product_for<Element>(lanes, {own_lane(), at}));
  }
}

}  // namespace

void multiply(const unsigned* a, const unsigned* b, int* sums) {
  add_products<std::int8_t>(a, b, sums);
}
void multiply(const unsigned* a, const unsigned* b, float* sums) { add_products<Half>(a, b, sums); }

// TF32 ignores the low 13 bits of a float.
void multiply_floats(const unsigned* a, const unsigned* b, float* sums) {
  const auto cut = [](unsigned word) { return word & ~0x1FFFU; };
  const std::array left = {cut(a[0]), cut(a[1]), cut(a[2]), cut(a[3])};
  const std::array right = {cut(b[0]), cut(b[1])};
  add_products<float>(left.data(), right.data(), sums);
}

// A lane reads its row as it arrives, so a missing barrier within a warp shows too.
void load_rows(unsigned* words, const void* row, bool is_transposed) {
  expect(is_aligned(row, 16), "a matrix's row is misaligned");
  Offer mine{};
  std::memcpy(mine.data(), row, 16);
  const Offer* lanes = meet_warp(mine);
  std::array<std::uint16_t, 8> loaded;
  for (int at = 0; at < 8; ++at) {
    loaded[at] =
        element_of<std::uint16_t>(lanes, source_of_loaded(is_transposed, {own_lane(), at}));
  }
  std::memcpy(words, loaded.data(), sizeof loaded);
}

}  // namespace plait::stand_in
