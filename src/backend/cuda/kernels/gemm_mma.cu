// The pipelined GEMM on tensor cores, for many rows. A block computes a tile of 64 rows by 128
// columns, a panel for each warp. One stage of inputs and weights loads while the last is
// multiplied. Two blocks share a core, so that one works through the other's barriers and epilogue.
#include "gpu/kernels/matmul.glsl"
// VARIANT(4, 1, 0)
// VARIANT(5, 1, 0)
// VARIANT(6, 1, 0)
// VARIANT(8, 1, 0)
// VARIANT(4, 1, 1)
// VARIANT(5, 1, 1)
// VARIANT(6, 2, 0)
// VARIANT(16, 1, 0)
// VARIANT(4, 1, 4)
// VARIANT(3, 1, 4)
// VARIANT(2, 1, 4)
// VARIANT(3, 2, 4)
// VARIANT(2, 2, 3)
// VARIANT(0, 1, 4)
// VARIANT(0, 2, 4)
// VARIANT(1, 1, 4)
// VARIANT(2, 2, 4)
// VARIANT(4, 2, 4)
// VARIANT(ANY, 2, 0)
// VARIANT(ANY, 2, 1)
CONST int kTileRows = kMmaTileRows;
CONST int kBlockThreads = kMmaTileColumns;
CONST int kCopiers = kBlockThreads;
CONST int kMaxStageUnits = 4;
CONST int kBlocksPerCore = 2;
#include "cuda/kernels/matmul_mma.cuh"

// The results take the place of the two stages.
CONST int kSumStride = kMmaTileColumns + 4;
static_assert(kMmaTileWords == kTileRows * kSumStride && kMmaTileWords >= 2 * kStageWords);

FN vec4 tile_sums(int row, int column) {
  return *reinterpret_cast<const vec4*>(shared_words() + row * kSumStride + column);
}
#include "gpu/kernels/epilogue.glsl"

FN void sum_tile(Work work, int first_member, int first_column) {
  const int column = min(first_column + warp() * kPanelSize, op.columns - 1);
  Pipeline pipe = start_pipeline(work, first_member, column, 0, unit_count(), shared_words());
  Sums totals{};
  for (int first = 0; first < unit_count(); first += units_per_k_split()) {
    const Sums sums = sum_k_split(pipe, first);
    UNROLL for (int fragment = 0; fragment < kRowFragments; ++fragment) {
      UNROLL for (int at = 0; at < 8; ++at) {
        totals.all[at / 4][fragment][at % 4] += sums.all[at / 4][fragment][at % 4];
      }
    }
  }
  barrier();
  store_panel_sums(totals, shared_words() + warp() * kPanelSize, kSumStride);
}

FN void main() {
  const Work work = find_work();
  const int column = int(GROUP_Y) * kMmaTileColumns;
  for (int member = int(GROUP_X) * kTileRows; member < work.rows;
       member += op.row_groups * kTileRows) {
    for (int pass = 0; pass < passes(); ++pass) {
      forget_thread();
      sum_tile(in_pass(work, pass), member, column);
      barrier();
      forget_thread();
      finish_tile(in_pass(work, pass), member, kTileRows, column, kMmaTileColumns, kBlockThreads);
      barrier();
    }
  }
}
