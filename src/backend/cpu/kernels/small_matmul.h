// A float GEMM for operands that are all in the processor's cache.
#pragma once
#include "backend/cpu/kernels/vectors.h"

namespace plait::backend::cpu::PLAIT_ISA {

// out = start * start_weight + left * right. All but `left` have dense rows of `width`.
struct SmallMatMul {
  const float* left;
  int left_stride;
  const float* right;
  int depth;
  int width;
  float* out;
  const float* start = nullptr;  // It may be `out`.
  float start_weight = 0;
};

struct SmallMatMulTile {
  template <int rows>
  static void run(int first_row, const SmallMatMul& job) {
    run_from<rows, std::min(8U, std::bit_floor(unsigned{kAccumulators} / rows))>(first_row, 0, job);
  }

  template <int rows, int columns>
  static void run_from(int first_row, int first_column, const SmallMatMul& job) {
    const int width = job.width;
    Lookahead nothing;
    for (; first_column + columns * kLanes <= width; first_column += columns * kLanes) {
      const int corner = first_row * width + first_column;
      Floats sums[rows][columns];
      const float* right[columns];
      PLAIT_UNROLL
      for (int column = 0; column < columns; ++column) {
        right[column] = job.right + first_column + column * kLanes;
        PLAIT_UNROLL
        for (int row = 0; row < rows; ++row) {
          const int at = corner + row * width + column * kLanes;
          sums[row][column] =
              job.start != nullptr ? load(job.start + at) * job.start_weight : Floats{};
        }
      }
      accumulate(sums, job.left + first_row * job.left_stride, job.left_stride, right, width,
                 {0, job.depth}, nothing);
      PLAIT_UNROLL
      for (int row = 0; row < rows; ++row) {
        PLAIT_UNROLL
        for (int column = 0; column < columns; ++column) {
          store(job.out + corner + row * width + column * kLanes, sums[row][column]);
        }
      }
    }
    if constexpr (columns > 1) run_from<rows, columns / 2>(first_row, first_column, job);
  }
};

inline void small_matmul(int rows, const SmallMatMul& job) {
  run_tiles<SmallMatMulTile, 4>(rows, job);
}

}  // namespace plait::backend::cpu::PLAIT_ISA
