// The tiled GEMM, for many rows, where arithmetic is the limit. A workgroup computes a square tile,
// and a thread 8 by 4 or 4 by 2 of it in registers. A stage of 2 or 4 units is dequantized into
// shared memory, while the loads of the next are in flight.
#include "gpu/kernels/matmul.glsl"
SIZE_CONSTANT(3, kTileSize)  // 64 or 32.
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
// VARIANT(16, 1, 0, 32)
// VARIANT(16, 1, 0, 64)
// VARIANT(ANY, ANY, ANY, 32)
// VARIANT(ANY, ANY, ANY, 64)
CONST int kTile = int(kTileSize);
CONST int kStageUnits = kThreads / kTile;

// These are indexed by the stage's unit, then by the tile's row or column. Each thread fills one
// entry.
SHARED(uvec4, weight_firsts, 128)
SHARED(uvec4, weight_seconds, 128)
SHARED(vec2, weight_scales, 128)
SHARED(vec2, weight_offsets, 128)
SHARED(uvec4, input_firsts, 128)
SHARED(uvec4, input_seconds, 128)
SHARED(float, input_factors, 128)
SHARED(vec2, input_sums, 128)

CONST int kColumnStep = 16;  // A thread's columns are this far apart.
CONST int kRowStep = 8;
CONST int kOwnRows = kTile / kRowStep;
CONST int kOwnColumns = kTile / kColumnStep;
CONST int kOwnSums = kOwnRows * kOwnColumns;

// The results go to the epilogue a slab of rows at a time.
CONST int kSlabRows = 2 * kRowStep;
SHARED(float, slab, kSlabRows * kTile)

FN vec4 tile_sums(int row, int column) {
  const int at = row * kTile + column;
  return vec4(slab[at], slab[at + 1], slab[at + 2], slab[at + 3]);
}
#include "gpu/kernels/epilogue.glsl"

FN void stage_units(Unit w, Unit x) {
  weight_firsts[thread()] = w.first;
  weight_seconds[thread()] = w.second;
  input_firsts[thread()] = x.first;
  input_seconds[thread()] = x.second;
  if (has_float_weights()) return;
  weight_scales[thread()] = w.scales;
  input_factors[thread()] = x.scales.x;
  if (kOffsets == 0u) return;
  weight_offsets[thread()] = w.offsets;
  input_sums[thread()] = x.offsets;
}

FN Unit shared_weights(int place) {
  Unit w;
  w.first = weight_firsts[place];
  w.second = weight_seconds[place];
  w.scales = weight_scales[place];
  w.offsets = weight_offsets[place];
  return w;
}

FN Unit shared_input(int place) {
  Unit x;
  x.first = input_firsts[place];
  x.second = input_seconds[place];
  x.scales = vec2(input_factors[place]);
  x.offsets = input_sums[place];
  return x;
}

FN void add_shared_unit(int which, int rows, INOUT_ARRAY(float, sums, kOwnSums)) {
  Unit w[kOwnColumns];
  UNROLL for (int column = 0; column < kOwnColumns; ++column) {
    w[column] = shared_weights(which * kTile + column * kColumnStep + thread() % kColumnStep);
  }
  UNROLL for (int row = 0; row < kOwnRows; ++row) {
    if (row * kRowStep < rows) {
      const Unit x = shared_input(which * kTile + row * kRowStep + thread() / kColumnStep);
      UNROLL for (int column = 0; column < kOwnColumns; ++column) {
        const int own = row * kOwnColumns + column;
        sums[own] = add_unit(sums[own], w[column], x);
      }
    }
  }
}

FN void make_tile(Work work, int first_member, int first_column) {
  const int column = min(first_column + thread() % kTile, op.columns - 1);
  const int panel = panel_start(work, column);
  const int lane = column % kPanelSize;
  const int row = input_row(work, first_member + thread() % kTile);
  const int rows = min(work.rows - first_member, kTile);
  const int last = unit_count() - 1;

  float sums[kOwnSums];
  precise float totals[kOwnSums];
  UNROLL for (int own = 0; own < kOwnSums; ++own) {
    sums[own] = 0.0f;
    totals[own] = 0.0f;
  }
  Packed next_weights = load_unit(panel, lane, min(thread() / kTile, last), 0);
  Unit next_input = load_input(row, min(thread() / kTile, last));
  int k_split_end = units_per_k_split();
  for (int first = 0; first <= last; first += kStageUnits) {
    barrier();
    stage_units(dequantize_unit(next_weights, lane), next_input);
    barrier();
    if (first + kStageUnits <= last) {
      const int ahead = min(first + kStageUnits + thread() / kTile, last);
      next_input = load_input(row, ahead);
      next_weights = load_unit(panel, lane, ahead, 0);
    }
    for (int which = 0; which < min(kStageUnits, last + 1 - first); ++which) {
      add_shared_unit(which, rows, sums);
    }
    if (first + kStageUnits > min(k_split_end - 1, last)) {
      k_split_end += units_per_k_split();
      UNROLL for (int own = 0; own < kOwnSums; ++own) {
        totals[own] += sums[own];
        sums[own] = 0.0f;
      }
    }
  }

  // Registers cannot be indexed, so the totals shift down through one copy of the epilogue.
  for (int first = 0; first < rows; first += kSlabRows) {
    barrier();
    UNROLL for (int own = 0; own < 2 * kOwnColumns; ++own) {
      slab[(own / kOwnColumns * kRowStep + thread() / kColumnStep) * kTile +
           own % kOwnColumns * kColumnStep + thread() % kColumnStep] = totals[own];
    }
    barrier();
    finish_tile(work, first_member + first, kSlabRows, first_column, kTile, kThreads);
    UNROLL for (int own = 2 * kOwnColumns; own < kOwnSums; ++own) {
      totals[own - 2 * kOwnColumns] = totals[own];
    }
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
