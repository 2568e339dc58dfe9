// The tiled GEMM, for many rows, where arithmetic is the limit. A workgroup computes a tile of 64
// rows by 64 columns, and a thread 8 by 4 of it in registers. Two units at a time are dequantized
// into shared memory, while the loads of the next two are in flight.
#include "gpu/kernels/matmul.glsl"
// VARIANT(4, 1, 0)
// VARIANT(5, 1, 0)
// VARIANT(6, 1, 0)
// VARIANT(8, 1, 0)
// VARIANT(4, 1, 1)
// VARIANT(5, 1, 1)
// VARIANT(6, 2, 0)
// VARIANT(16, 1, 0)
// VARIANT(ANY, ANY, ANY)
// These are indexed by the unit (0 or 1), then by the tile's row or column. Each thread fills one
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

FN void add_shared_unit(int which, int rows, INOUT_ARRAY(vec4, sums, 8)) {
  Unit w[4];
  UNROLL for (int column = 0; column < 4; ++column) {
    w[column] = shared_weights(which * kTileSize + column * kColumnStep + thread() % kColumnStep);
  }
  UNROLL for (int row = 0; row < 8; ++row) {
    if (row * kRowStep < rows) {
      const Unit x = shared_input(which * kTileSize + row * kRowStep + thread() / kColumnStep);
      UNROLL for (int column = 0; column < 4; ++column) {
        sums[row][column] = add_unit(sums[row][column], w[column], x);
      }
    }
  }
}

FN void make_tile(Work work, int first_member, int first_column) {
  const int column = min(first_column + thread() % kTileSize, op.columns - 1);
  const int micro_panel = micro_panel_start(work, column);
  const int lane = column % kMicroPanelRows;
  const int start = input_start(work, first_member + thread() % kTileSize);
  const int last = unit_count() - 1;

  vec4 sums[8];
  precise vec4 totals[8];
  UNROLL for (int row = 0; row < 8; ++row) {
    sums[row] = vec4(0.0f);
    totals[row] = vec4(0.0f);
  }
  Packed next_weights = load_unit(micro_panel, lane, min(thread() / kTileSize, last));
  Unit next_input = load_input(start, min(thread() / kTileSize, last));
  int k_split_end = units_per_k_split();
  for (int unit = 0; unit <= last; ++unit) {
    if (unit % 2 == 0) {
      barrier();
      stage_units(dequantize_unit(next_weights, lane), next_input);
      barrier();
      const int ahead = min(unit + 2 + thread() / kTileSize, last);
      next_weights = load_unit(micro_panel, lane, ahead);
      next_input = load_input(start, ahead);
    }
    add_shared_unit(unit % 2, work.rows - first_member, sums);
    if (unit + 1 == k_split_end || unit == last) {
      k_split_end += units_per_k_split();
      UNROLL for (int row = 0; row < 8; ++row) {
        totals[row] += sums[row];
        sums[row] = vec4(0.0f);
      }
    }
  }

  // Registers cannot be indexed, so the totals shift down through one copy of the epilogue.
  for (int row = thread() / kColumnStep; row < kTileSize; row += kRowStep) {
    vec4 own = totals[0];
    for (int at = thread() % kColumnStep; at < kTileSize; at += kColumnStep) {
      epilogue(work, first_member + row, first_column + at, own.x);
      own = vec4(own.y, own.z, own.w, 0.0f);
    }
    UNROLL for (int later = 1; later < 8; ++later) totals[later - 1] = totals[later];
  }
}

FN void main() {
  const Work work = find_work();
  for (int tile = int(GROUP_X); tile * kTileSize < work.rows; tile += op.row_groups) {
    make_tile(work, tile * kTileSize, int(GROUP_Y) * kTileSize);
  }
}
