// The matmul of one row or a few on tensor cores, where reading the weights is the limit. It uses
// split-K: a block takes one panel, and each of its 16 or 8 warps one or two K splits. The warps
// share nothing until they add up their sums.
#include "gpu/kernels/matmul.glsl"
// VARIANT(4, 1, 0, 8)
// VARIANT(4, 1, 0, 32)
// VARIANT(5, 1, 0, 8)
// VARIANT(5, 1, 0, 32)
// VARIANT(6, 1, 0, 8)
// VARIANT(6, 1, 0, 32)
// VARIANT(8, 1, 0, 8)
// VARIANT(8, 1, 0, 32)
// VARIANT(4, 1, 1, 8)
// VARIANT(4, 1, 1, 32)
// VARIANT(5, 1, 1, 8)
// VARIANT(5, 1, 1, 32)
// VARIANT(6, 2, 0, 8)
// VARIANT(6, 2, 0, 32)
// VARIANT(16, 1, 0, 8)
// VARIANT(16, 1, 0, 32)
// VARIANT(4, 1, 4, 8)
// VARIANT(4, 1, 4, 32)
// VARIANT(3, 1, 4, 8)
// VARIANT(2, 1, 4, 8)
// VARIANT(2, 1, 4, 32)
// VARIANT(3, 2, 4, 8)
// VARIANT(3, 2, 4, 32)
// VARIANT(2, 2, 3, 8)
// VARIANT(2, 2, 3, 32)
// VARIANT(ANY, 2, 0, 8)
// VARIANT(ANY, 2, 0, 32)
// VARIANT(ANY, 2, 1, 8)
// VARIANT(ANY, 2, 1, 32)
// VARIANT(ANY, 1, 4, 8)
// VARIANT(ANY, 1, 4, 32)
// VARIANT(ANY, 2, 4, 8)
// VARIANT(ANY, 2, 4, 32)
SIZE_CONSTANT(3, kRows)
// A variant for any format has no registers for 32 rows, and takes them in two turns. It also
// serves (3, 1, 4), which would spill.
CONST int kTileRows = Nth<0, kVariant...>::value == kAny && kRows > 16 ? 16 : int(kRows);
CONST int kCopiers = 32;
CONST int kMaxStageUnits = kRows == 8 ? 4 : 2;
CONST int kBlockThreads = 32 * kKSplits;
CONST int kBlocksPerCore = 1;
#include "cuda/kernels/matmul_mma.cuh"

// Each K split has a region for its sums. A warp keeps its stages in that of its last split.
CONST int kSumStride = kPanelSize + 4;
CONST int kRegionWords = 2 * kMaxStageUnits * kSlabWords;
static_assert(kRegionWords >= kTileRows * kSumStride);

FN vec4 tile_sums(int row, int column) {
  vec4 total(0.0f);
  UNROLL for (int k_split = 0; k_split < kKSplits; ++k_split) {
    const float* sums = shared_words() + k_split * kRegionWords + row * kSumStride + column;
    if (k_split < k_split_count()) total += *reinterpret_cast<const vec4*>(sums);
  }
  return total;
}
#include "gpu/kernels/epilogue.glsl"

FN void sum_k_splits(Work work, int first_member, int first_column) {
  const int own_splits = k_split_count() > int(blockDim.x / 32) ? 2 : 1;
  int k_split = warp() * own_splits;
  int first = k_split * units_per_k_split();
  const int end = min(first + own_splits * units_per_k_split(), unit_count());
  if (first >= end) return;

  Pipeline pipe = start_pipeline(work, first_member, first_column, first, end,
                                 shared_words() + (k_split + own_splits - 1) * kRegionWords);
  for (; first < end; first += units_per_k_split(), ++k_split) {
    const Sums sums = sum_k_split(pipe, first);
    meet_copiers();
    store_panel_sums(sums, shared_words() + k_split * kRegionWords, kSumStride);
  }
}

FN void main() {
  const Work work = find_work();
  const int column = int(GROUP_Y) * kPanelSize;
  for (int member = int(GROUP_X) * kTileRows; member < work.rows;
       member += op.row_groups * kTileRows) {
    for (int pass = 0; pass < passes(); ++pass) {
      forget_thread();
      sum_k_splits(in_pass(work, pass), member, column);
      barrier();
      forget_thread();
      finish_tile(in_pass(work, pass), member, kTileRows, column, kPanelSize, int(blockDim.x));
      barrier();
    }
  }
}
