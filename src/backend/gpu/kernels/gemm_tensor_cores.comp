// The GEMM for integer weights on tensor cores: cooperative matrices in Vulkan, and mma.sync in
// CUDA. It is an int8 GEMM with a scale for each block, as llama.cpp's MMQ kernels are, and tiles
// the output as gemm.comp does.
//
// The workgroup stages 2 or 4 blocks of quants in shared memory while the next load. Each subgroup
// multiplies its fragments into int32 sums, which are exact, and then applies the scales in floats
// with the arithmetic of add_group(). `sums` covers one K split and `totals` those before it, so
// the result has the bits of gemv.comp's.

// VARIANT(4, 1, 0, 32)
// VARIANT(4, 1, 0, 64)
// VARIANT(5, 1, 0, 32)
// VARIANT(5, 1, 0, 64)
// VARIANT(6, 1, 0, 32)
// VARIANT(6, 1, 0, 64)
// VARIANT(8, 1, 0, 32)
// VARIANT(8, 1, 0, 64)
// VARIANT(4, 1, 1, 32)
// VARIANT(4, 1, 1, 64)
// VARIANT(5, 1, 1, 32)
// VARIANT(5, 1, 1, 64)
// VARIANT(6, 2, 0, 32)
// VARIANT(6, 2, 0, 64)
// VARIANT(ANY, 1, ANY, 32)
// VARIANT(ANY, 1, ANY, 64)
// VARIANT(ANY, 2, ANY, 32)
// VARIANT(ANY, 2, ANY, 64)
#if HAS_TENSOR_CORES
#include "gpu/kernels/matmul.glsl"
SIZE_CONSTANT(3, kTileSize)  // 64 or 32.
CONST int kTile = int(kTileSize);
CONST int kStageBlocks = kThreads / kTile;

// This holds a stage of both operands, and at the end a slab of the tile's results. A place is
// indexed by the stage's block, then by the tile's row or column. Each thread fills one place.
SHARED(uint, tile, 3968)
CONST int kSlabRows = 32;
CONST int kInputQuantsAt = 0;       // [place][8 words]
CONST int kWeightQuantsAt = 1024;   // [group][place][8 words], with zeros outside the group.
CONST int kInputScalesAt = 3072;   // [place]
CONST int kWeightScalesAt = 3200;  // This and the next two are [group][place].
CONST int kInputSumsAt = 3456;
CONST int kWeightOffsetsAt = 3712;

// Subgroups divide the tile's columns, and its rows too if there are enough of them.
CONST int kSubgroups = kThreads / int(kSubgroupSize);
CONST int kAcross =
    kSubgroups < kTile / kFragmentColumns ? kSubgroups : kTile / kFragmentColumns;
CONST int kOwnColumns = kTile / kFragmentColumns / kAcross;  // These two count fragments.
CONST int kDown = kSubgroups / kAcross;
CONST int kOwnRows = (kTile / kFragmentRows + kDown - 1) / kDown;
CONST int kSteps = kBlock / kFragmentDepth;

// An integer that is added to the bits of 1.5 * 2^23 turns into a float by one subtraction, which
// is several times as fast as a conversion.
CONST int kPivotBits = 0x4B400000;
CONST float kPivot = 12582912.0f;

// These hold the bits of floats.
PER_THREAD SumFragment sums[kOwnRows * kOwnColumns];
PER_THREAD SumFragment totals[kOwnRows * kOwnColumns];

FN vec4 tile_sums(int row, int column) {
  const int at = row * kTile + column;
  return uintBitsToFloat(uvec4(tile[at], tile[at + 1], tile[at + 2], tile[at + 3]));
}
#include "gpu/kernels/epilogue.glsl"

FN int own_row(int index) {
  return (index * kDown + thread() / int(kSubgroupSize) / kAcross) * kFragmentRows;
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
      if (own_row(row) < rows) {
        UNROLL for (int column = 0; column < kOwnColumns; ++column) {
          const int own = row * kOwnColumns + column;
          sums[own] =
              add_fragment(sums[own], which * kTile + own_row(row),
                           group * kThreads + which * kTile + own_column(column), group);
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
  const int column = min(first_column + thread() % kTile, op.columns - 1);
  const int panel = panel_start(work, column);
  const int lane = column % kPanelSize;
  const int row = input_row(work, first_member + thread() % kTile);
  const int rows = min(work.rows - first_member, kTile);
  const int last = op.blocks - 1;

  UNROLL for (int own = 0; own < kOwnRows * kOwnColumns; ++own) {
    sums[own] = SumFragment(0);
    totals[own] = SumFragment(0);
  }
  Packed next_weights = load_unit(panel, lane, min(thread() / kTile, last), 0);
  Unit next_input = load_input(row, min(thread() / kTile, last));
  int k_split_end = units_per_k_split();
  for (int first = 0; first <= last; first += kStageBlocks) {
    barrier();
    stage_block(dequantize_unit(next_weights, lane), next_input);
    barrier();
    if (first + kStageBlocks <= last) {
      const int ahead = min(first + kStageBlocks + thread() / kTile, last);
      next_input = load_input(row, ahead);
      next_weights = load_unit(panel, lane, ahead, 0);
    }
    for (int which = 0; which < min(kStageBlocks, last + 1 - first); ++which) {
      add_shared_block(which, rows);
    }
    if (first + kStageBlocks > min(k_split_end - 1, last)) {
      k_split_end += units_per_k_split();
      end_k_split();
    }
  }

  for (int first = 0; first < rows; first += kSlabRows) {
    barrier();
    UNROLL for (int own = 0; own < kOwnRows * kOwnColumns; ++own) {
      const int slab_row = own_row(own / kOwnColumns) - first;
      if (slab_row >= 0 && slab_row < kSlabRows) {
        STORE_SUMS(totals[own], tile, slab_row * kTile + own_column(own % kOwnColumns), kTile);
      }
    }
    barrier();
    finish_tile(work, first_member + first, kSlabRows, first_column, kTile, kThreads);
  }
}

FN void main() {
  const Work work = find_work();
  for (int member = int(GROUP_X) * kTile; member < work.rows; member += op.row_groups * kTile) {
    for (int pass = 0; pass < passes(); ++pass) {
      make_tile(in_pass(work, pass), member, int(GROUP_Y) * kTile);
    }
  }
}
#else
FN void main() {}  // The host never dispatches this.
#endif
