// Compares the stand-in's fragment layouts with those of NVIDIA's CuTe. tests/full/test_cuda.py
// builds and runs this. CuTe maps a lane and an index to a place in a column-major tile.
#include <cstdio>
#include <cute/tensor.hpp>

#include "backend/cuda/stand_in/fragment_layouts.h"

namespace {

using namespace plait::stand_in;

int compared = 0;
int different = 0;

void compare(int ours, int theirs) {
  ++compared;
  if (ours != theirs) ++different;
}

template <class Instruction>
void compare_mma(int per_word) {
  using Traits = cute::MMA_Traits<Instruction>;
  for (int depth = 0; depth < 8 * per_word; ++depth) {
    for (int row = 0; row < 16; ++row) {
      const Holder holder = holder_of_left(per_word, row, depth);
      compare(row + 16 * depth, typename Traits::ALayout{}(holder.lane, holder.index));
    }
    for (int column = 0; column < 8; ++column) {
      const Holder holder = holder_of_right(per_word, column, depth);
      compare(column + 8 * depth, typename Traits::BLayout{}(holder.lane, holder.index));
    }
  }
  for (int at = 0; at < 128; ++at) {
    const Holder sum{at / 4, at % 4};
    compare(row_of_sum(sum) + 16 * column_of_sum(sum),
            typename Traits::CLayout{}(sum.lane, sum.index));
  }
}

// The layouts of copies count bits.
template <class Instruction>
void compare_ldmatrix(bool is_transposed) {
  using Traits = cute::Copy_Traits<Instruction>;
  for (int at = 0; at < 256; ++at) {
    const Holder loaded{at / 8, at % 8};
    const Holder source = source_of_loaded(is_transposed, loaded);
    compare(typename Traits::SrcLayout{}(source.lane, 16 * source.index),
            typename Traits::DstLayout{}(loaded.lane, 16 * loaded.index));
  }
}

}  // namespace

int main() {
  compare_mma<cute::SM80_16x8x8_F32TF32TF32F32_TN>(1);
  compare_mma<cute::SM80_16x8x16_F32F16F16F32_TN>(2);
  compare_mma<cute::SM80_16x8x32_S32S8S8S32_TN>(4);
  compare_ldmatrix<cute::SM75_U32x4_LDSM_N>(false);
  compare_ldmatrix<cute::SM75_U16x8_LDSM_T>(true);
  std::printf("%d of %d elements differ\n", different, compared);
}
