// All that is fused into a matmul: the deferred norm of its input, the bias, the activation, the
// gate, the residual, and the quantization of its result for the next matmul. The kernel first
// defines tile_sums(row, column), which gives a quad of its tile.
#include "gpu/kernels/lane_groups.glsl"
#include "gpu/kernels/quantized_rows.glsl"

// Eight threads add up the row's squares.
FN float deferred_norm_factor(int row) {
  const int start = input_plane_at(kSquaresPlane, 0, 0) + row * op.blocks;
  precise float squares = 0.0f;
  for (int first = thread() % 8; first < op.blocks; first += 8 * 16) {
    UNROLL for (int more = 0; more < 16; ++more) {
      const int block = first + 8 * more;
      const float loaded = input_planes[start + min(block, op.blocks - 1)];
      squares += block < op.blocks ? loaded : 0.0f;
    }
  }
  precise float factor =
      1.0f / sqrt(lane_group_sum(squares, 8u) / float(op.norm_size) + op.norm_epsilon);
  return factor;
}

// `at` is the quad's place in the result.
FN vec4 activate_and_gate(vec4 sums, int at) {
  precise vec4 x = sums;
  precise vec4 factor = vec4(1.0f);
  if (has_flag(kHasFactor)) factor = result[at];
  if (op.clamp_slope != 0.0f) {
    x = min(x, op.clamp_limit) * op.clamp_slope;
    factor = (min(max(factor, -op.clamp_limit), op.clamp_limit) + 1.0f) / op.clamp_slope;
  }
  if (op.activation != kNoActivation) {
    UNROLL for (int each = 0; each < 4; ++each) x[each] = activate(op.activation, x[each]);
  }
  x *= factor;
  if (has_flag(kHasResidual)) x += residual[at];
  return x;
}

FN vec4 store_result(Work work, QuadPlace place, vec4 sums) {
  const int at = place.row * 8 * place.blocks + place.quad;
  precise vec4 x = sums;
  if (has_flag(kHasBias)) {
    x += biases[pass_offset(work, op.factor_bias_vectors) + work.matrix * op.expert_bias_vectors +
                (has_flag(kHasRowBiases) ? at : place.quad)];
  }
  if (!work.is_factor) x = activate_and_gate(x, at);
  UNROLL for (int each = 0; each < 4; ++each) {
    if (4 * place.quad + each >= op.width) x[each] = 0.0f;
  }
  result[at] = x;
  return x;
}

// All `threads` of the workgroup call this, and eight take a row. A quad goes to the same thread in
// both passes, which can therefore read its factor back. `first_column` counts from the bound part
// of the matrix.
FN void finish_tile(Work work, int first_member, int tile_rows, int first_column, int tile_columns,
                    int threads) {
  const int rows = min(tile_rows, work.rows - first_member);
  const int columns = min(tile_columns, op.columns - first_column);
  for (int first = 0; first < rows; first += threads / 8) {
#if IS_CUDA
    // Warps without a row leave, which no barrier forbids. Mesa 22's lavapipe miscompiles this.
    if (first + int(THREAD & ~(kSubgroupSize - 1u)) / 8 >= rows) break;
#endif
    const bool is_real = first + thread() / 8 < rows;
    const int row = is_real ? first + thread() / 8 : 0;
    const int out_row = output_row(first_member + row);
    precise float row_factor = 1.0f;
    if (op.norm_size != 0) row_factor = deferred_norm_factor(out_row / op.choices_per_input);
    if (has_flag(kWeighsInput)) row_factor *= choice_words[2 * out_row + 1];

    for (int block = 0; block < columns / kBlock; ++block) {
      const int column = block * kBlock + 4 * (thread() % 8);
      const QuadPlace place =
          quad_place(is_real, out_row, (op.first_column + first_column + column) / 4,
                     (op.width + kBlock - 1) / kBlock, op.out_pitch);
      precise vec4 x = vec4(0.0f);
      if (is_real) {
        x = tile_sums(row, column) * row_factor;
        x = store_result(work, place, x);
      }
      if (op.out_pitch != 0 && !work.is_factor) {
        if (has_flag(kHasGains)) x = defer_norm(place, x, gains[place.quad]);
        store_quantized(place, x);
      }
    }
  }
}
