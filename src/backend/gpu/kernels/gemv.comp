// The GEMV, for one row or a few, where reading the weights is the limit. It uses split-K: a
// workgroup takes one panel, and a thread a quarter of the K splits of one of its rows. The loads
// of a round of four units are in flight together.
#define HAS_LEVEL_TABLE
#include "gpu/kernels/matmul.glsl"
// A workgroup takes this many rows. Others take the rest, and find the weights in the cache.
SIZE_CONSTANT(3, kRows)
// VARIANT(4, 1, 0, 1)
// VARIANT(4, 1, 0, 4)
// VARIANT(5, 1, 0, 1)
// VARIANT(5, 1, 0, 4)
// VARIANT(6, 1, 0, 1)
// VARIANT(6, 1, 0, 4)
// VARIANT(8, 1, 0, 1)
// VARIANT(8, 1, 0, 4)
// VARIANT(4, 1, 1, 1)
// VARIANT(4, 1, 1, 4)
// VARIANT(5, 1, 1, 1)
// VARIANT(5, 1, 1, 4)
// VARIANT(6, 2, 0, 1)
// VARIANT(6, 2, 0, 4)
// VARIANT(16, 1, 0, 1)
// VARIANT(16, 1, 0, 4)
// VARIANT(4, 1, 4, 1)
// VARIANT(3, 1, 4, 1)
// VARIANT(2, 1, 4, 1)
// VARIANT(3, 2, 4, 1)
// VARIANT(2, 2, 3, 1)
// VARIANT(ANY, ANY, ANY, 1)
// VARIANT(ANY, ANY, ANY, 4)
CONST int kBlocksPerCore = kRows == 1u ? 3 : 2;  // On CUDA, this limits the registers.
SHARED(float, k_split_sums, kRows * 512u)  // [row][K split][column]

FN int k_split_sum_at(int row, int k_split, int column) {
  return (row * kKSplits + k_split) * kPanelSize + column;
}

FN vec4 tile_sums(int row, int column) {
  precise vec4 total = vec4(0.0f);
  for (int k_split = 0; k_split < k_split_count(); ++k_split) {
    UNROLL for (int at = 0; at < 4; ++at) {
      total[at] += k_split_sums[k_split_sum_at(row, k_split, column + at)];
    }
  }
  return total;
}
#include "gpu/kernels/epilogue.glsl"

FN void sum_k_splits(Work work, int first_member, int first_column) {
  const int lane = thread() % kPanelSize;
  const int panel = panel_start(work, first_column);
  const int quarter = (k_split_count() + 3) / 4;
  int k_split = thread() / kPanelSize * quarter;
  const int start = k_split * units_per_k_split();
  const int end = min(start + quarter * units_per_k_split(), unit_count());

  int rows[kRows];
  float sums[kRows];
  UNROLL for (int row = 0; row < int(kRows); ++row) {
    rows[row] = input_row(work, first_member + row);
    sums[row] = 0.0f;
  }
  for (int first = start; first < end; first += kRoundUnits) {
    Packed loaded[kRoundUnits];
    UNROLL for (int at = 0; at < kRoundUnits; ++at) loaded[at] = load_unit(panel, lane, first, at);
    UNROLL for (int at = 0; at < kRoundUnits; ++at) {
      const Unit w = dequantize_unit(loaded[at], lane);
      UNROLL for (int row = 0; row < int(kRows); ++row) {
        const Unit x = load_input(rows[row], min(first + at, end - 1));
        const float sum = add_unit(sums[row], w, x);
        const float before = sums[row];
        sums[row] = first + at < end ? sum : before;
      }
    }
    if (first + kRoundUnits >= min((k_split + 1) * units_per_k_split(), end)) {
      UNROLL for (int row = 0; row < int(kRows); ++row) {
        k_split_sums[k_split_sum_at(row, k_split, lane)] = sums[row];
        sums[row] = 0.0f;
      }
      ++k_split;
    }
  }
}

FN void main() {
#if !IS_CUDA
  if (has_codebook()) fill_level_table();
#endif
  const Work work = find_work();
  const int rows = int(kRows);
  const int column = int(GROUP_Y) * kPanelSize;
  for (int member = int(GROUP_X) * rows; member < work.rows; member += op.row_groups * rows) {
    for (int pass = 0; pass < passes(); ++pass) {
      sum_k_splits(in_pass(work, pass), member, column);
      barrier();
      finish_tile(in_pass(work, pass), member, rows, column, kPanelSize, kThreads);
      barrier();
    }
  }
}
