// The GEMM for integer weights on tensor cores: cooperative matrices in Vulkan, and mma.sync in
// CUDA. It is an int8 GEMM with a scale for each block, as llama.cpp's MMQ kernels are, and tiles
// the output as gemm.comp does.
//
// The workgroup stages two blocks of quants in shared memory while the next two load. Each subgroup
// multiplies its fragments into int32 sums, which are exact, and then applies the scales in floats
// with the arithmetic of add_group(). `sums` covers one K split and `totals` those before it, so
// the result has the bits of gemv.comp's.

// VARIANT(4, 1, 0)
// VARIANT(5, 1, 0)
// VARIANT(6, 1, 0)
// VARIANT(8, 1, 0)
// VARIANT(4, 1, 1)
// VARIANT(5, 1, 1)
// VARIANT(6, 2, 0)
// VARIANT(ANY, 1, ANY)
// VARIANT(ANY, 2, ANY)
#if HAS_TENSOR_CORES
#include "gpu/kernels/matmul.glsl"

// This holds two blocks of both operands, and at the end the tile's results. A place is indexed by
// the block (0 or 1), then by the tile's row or column. Each thread fills one place.
SHARED(uint, tile, 4096)
CONST int kInputQuantsAt = 0;       // [place][8 words]
CONST int kWeightQuantsAt = 1024;   // [group][place][8 words], with zeros outside the group.
CONST int kInputScalesAt = 3072;   // [place]
CONST int kWeightScalesAt = 3200;  // This and the next two are [group][place].
CONST int kInputSumsAt = 3456;
CONST int kWeightOffsetsAt = 3712;

// Subgroups divide the tile's columns, and its rows too if there are enough of them.
CONST int kSubgroups = kThreads / int(kSubgroupSize);
CONST int kAcross =
    kSubgroups < kTileSize / kFragmentColumns ? kSubgroups : kTileSize / kFragmentColumns;
CONST int kOwnColumns = kTileSize / kFragmentColumns / kAcross;  // These two count fragments.
CONST int kOwnRows = kTileSize / kFragmentRows / (kSubgroups / kAcross);
CONST int kSteps = kBlock / kFragmentDepth;

// An integer that is added to the bits of 1.5 * 2^23 turns into a float by one subtraction, which
// is several times as fast as a conversion.
CONST int kPivotBits = 0x4B400000;
CONST float kPivot = 12582912.0f;

// These hold the bits of floats.
SumFragment sums[kOwnRows * kOwnColumns];
SumFragment totals[kOwnRows * kOwnColumns];

FN int own_row(int index) {
  return (index * (kSubgroups / kAcross) + thread() / int(kSubgroupSize) / kAcross) * kFragmentRows;
}

FN int own_column(int index) {
  return (index * kAcross + thread() / int(kSubgroupSize) % kAcross) * kFragmentColumns;
}

FN void stage_quants(int at, uvec4 first, uvec4 second) {
  UNROLL for (int word = 0; word < 4; ++word) {
    tile[at + 8 * thread() + word] = first[word];
    tile[at + 8 * thread() + 4 + word] = second[word];
  }
}

FN void stage_block(Unit w, Unit x) {
  stage_quants(kInputQuantsAt, x.first, x.second);
  stage_quants(kWeightQuantsAt, w.first, kGroups == 1u ? w.second : uvec4(0u));
  if (kGroups == 2u) stage_quants(kWeightQuantsAt + 8 * kThreads, uvec4(0u), w.second);
  tile[kInputScalesAt + thread()] = floatBitsToUint(x.scales.x);
  UNROLL for (int group = 0; group < int(kGroups); ++group) {
    const int at = group * kThreads + thread();
    tile[kWeightScalesAt + at] = floatBitsToUint(w.scales[group]);
    if (kOffsets != 0u) {
      tile[kInputSumsAt + at] = floatBitsToUint(x.offsets[group]);
      tile[kWeightOffsetsAt + at] = floatBitsToUint(w.offsets[group]);
    }
  }
}

// `row` and `column` are places. The second group's columns follow the first's.
FN SumFragment add_fragment(SumFragment start, int row, int column, int group) {
  SumFragment dots = SumFragment(kPivotBits);
  UNROLL for (int part = 0; part < kSteps; ++part) {
    if (kGroups == 1u || kSteps == 1 || 2 * part / kSteps == group) {
      LeftFragment left;
      RightFragment right;
      LOAD_LEFT(left, tile, kInputQuantsAt + 8 * row + part * kFragmentDepth / 4);
      LOAD_RIGHT(right, tile, kWeightQuantsAt + 8 * column + part * kFragmentDepth / 4);
      dots = multiply_fragments(left, right, dots);
    }
  }
  SumFragment x;
  SumFragment w;
  LOAD_FOR_ROWS(x, tile, kInputScalesAt + row);
  LOAD_FOR_COLUMNS(w, tile, kWeightScalesAt + column);
  UNROLL for (int at = 0; at < start.length(); ++at) {
    precise float sum = fma((intBitsToFloat(dots[at]) - kPivot) * intBitsToFloat(w[at]),
                            intBitsToFloat(x[at]), intBitsToFloat(start[at]));
    start[at] = floatBitsToInt(sum);
  }
  if (kOffsets == 0u) return start;
  LOAD_FOR_ROWS(x, tile, kInputSumsAt + group * kThreads + row);
  LOAD_FOR_COLUMNS(w, tile, kWeightOffsetsAt + column);
  UNROLL for (int at = 0; at < start.length(); ++at) {
    precise float sum =
        fma(intBitsToFloat(w[at]), intBitsToFloat(x[at]), intBitsToFloat(start[at]));
    start[at] = floatBitsToInt(sum);
  }
  return start;
}

FN void add_shared_block(int which, int rows) {
  UNROLL for (int group = 0; group < int(kGroups); ++group) {
    UNROLL for (int row = 0; row < kOwnRows; ++row) {
      if (row == 0 || own_row(row) < rows) {
        UNROLL for (int column = 0; column < kOwnColumns; ++column) {
          const int own = row * kOwnColumns + column;
          sums[own] =
              add_fragment(sums[own], which * kTileSize + own_row(row),
                           group * kThreads + which * kTileSize + own_column(column), group);
        }
      }
    }
  }
}

FN void end_k_split() {
  UNROLL for (int own = 0; own < kOwnRows * kOwnColumns; ++own) {
    UNROLL for (int at = 0; at < sums[own].length(); ++at) {
      precise float total = intBitsToFloat(totals[own][at]) + intBitsToFloat(sums[own][at]);
      totals[own][at] = floatBitsToInt(total);
    }
    sums[own] = SumFragment(0);
  }
}

FN void make_tile(Work work, int first_member, int first_column) {
  const int column = min(first_column + thread() % kTileSize, op.columns - 1);
  const int micro_panel = micro_panel_start(work, column);
  const int lane = column % kMicroPanelRows;
  const int start = input_start(work, first_member + thread() % kTileSize);
  const int rows = min(work.rows - first_member, kTileSize);
  const int last = op.blocks - 1;

  UNROLL for (int own = 0; own < kOwnRows * kOwnColumns; ++own) {
    sums[own] = SumFragment(0);
    totals[own] = SumFragment(0);
  }
  Packed next_weights = load_unit(micro_panel, lane, min(thread() / kTileSize, last));
  Unit next_input = load_input(start, min(thread() / kTileSize, last));
  int k_split_end = units_per_k_split();
  for (int block = 0; block <= last; ++block) {
    if (block % 2 == 0) {
      barrier();
      stage_block(dequantize_unit(next_weights, lane), next_input);
      barrier();
      const int ahead = min(block + 2 + thread() / kTileSize, last);
      next_weights = load_unit(micro_panel, lane, ahead);
      next_input = load_input(start, ahead);
    }
    add_shared_block(block % 2, rows);
    if (block + 1 == k_split_end || block == last) {
      k_split_end += units_per_k_split();
      end_k_split();
    }
  }

  barrier();
  UNROLL for (int own = 0; own < kOwnRows * kOwnColumns; ++own) {
    const int at = own_row(own / kOwnColumns) * kTileSize + own_column(own % kOwnColumns);
    STORE_SUMS(totals[own], tile, at, kTileSize);
  }
  barrier();
  for (int at = thread(); at < rows * kTileSize; at += kThreads) {
    epilogue(work, first_member + at / kTileSize, first_column + at % kTileSize,
           uintBitsToFloat(tile[at]));
  }
}

FN void main() {
  const Work work = find_work();
  for (int index = int(GROUP_X); index * kTileSize < work.rows; index += op.row_groups) {
    make_tile(work, index * kTileSize, int(GROUP_Y) * kTileSize);
  }
}
#else
FN void main() {}  // The host never dispatches this.
#endif
