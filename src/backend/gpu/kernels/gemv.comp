// The GEMV, for one row or a few, where reading the weights is the limit. It uses split-K: a
// workgroup takes one micro-panel, and every eight of its threads take one K split, 128 bytes at a
// time. So even a narrow matrix has enough loads in flight.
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
// VARIANT(ANY, ANY, ANY, 1)
// VARIANT(ANY, ANY, ANY, 4)
SHARED(float, k_split_sums, kRows * 128u)

FN void main() {
  const Work work = find_work();
  const int rows = int(kRows);
  const int lane = thread() % kMicroPanelRows;
  const int micro_panel = micro_panel_start(work, int(GROUP_Y) * kMicroPanelRows);
  const int first = thread() / kMicroPanelRows * units_per_k_split();
  const int end = min(first + units_per_k_split(), unit_count());

  for (int member = int(GROUP_X) * rows; member < work.rows; member += op.row_groups * rows) {
    int starts[kRows];
    float sums[kRows];
    UNROLL for (int row = 0; row < rows; ++row) {
      starts[row] = input_start(work, member + row);
      sums[row] = 0.0f;
    }
    Packed next = load_unit(micro_panel, lane, min(first, end - 1));
    for (int unit = first; unit < end; ++unit) {
      const Packed loaded = next;
      next = load_unit(micro_panel, lane, min(unit + 1, end - 1));
      const Unit w = dequantize_unit(loaded, lane);
      UNROLL for (int row = 0; row < rows; ++row) {
        sums[row] = add_unit(sums[row], w, load_input(starts[row], unit));
      }
    }

    UNROLL for (int row = 0; row < rows; ++row) k_split_sums[row * kThreads + thread()] = sums[row];
    barrier();
    const int row = thread() / kMicroPanelRows;
    if (row < rows) {
      precise float total = 0.0f;
      UNROLL for (int k_split = 0; k_split < kKSplits; ++k_split) {
        total += k_split_sums[row * kThreads + k_split * kMicroPanelRows + lane];
      }
      epilogue(work, member + row, int(GROUP_Y) * kMicroPanelRows + lane, total);
    }
    barrier();
  }
}
