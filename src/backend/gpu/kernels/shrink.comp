// Multiplies each row by its adapter's A or, for an embedding, looks up a row of A. A workgroup
// takes four ranks of one row.
#include "gpu/kernels/low_rank.glsl"
#include "gpu/kernels/lane_groups.glsl"
READS(2, vec4, source)
READS(2, int, draws)
WRITES(3, vec4, shrunk)

FN vec4 look_up(Factor factor, int row, int first_rank) {
  int index = op.index_word >= 0 ? table[row_at(row) + op.index_word] : 0;
  if (index < 0) index = draws[-1 - index];  // It is a drawn_token().
  index += op.index_addend;
  precise vec4 found = vec4(0.0f);
  if (index < 0 || index >= 4 * op.quads) return found;
  const vec4 scales = factor_scales(factor, index / 4);
  UNROLL for (int each = 0; each < 4; ++each) {
    const vec4 weights =
        factor_elements(factor, index / 4, min(first_rank + each, factor.rank - 1)) * scales;
    found[each] = index % 4 < 2 ? (index % 2 == 0 ? weights.x : weights.y)
                                : (index % 2 == 0 ? weights.z : weights.w);
  }
  return found;
}

FN vec4 multiply(Factor factor, int row, int first_rank) {
  precise vec4 sums = vec4(0.0f);
  for (int quad = thread(); quad < op.quads; quad += kThreads) {
    precise vec4 x = source[row * op.quads + quad] * factor_scales(factor, quad);
    UNROLL for (int each = 0; each < 4; ++each) {
      const vec4 w = factor_elements(factor, quad, min(first_rank + each, factor.rank - 1));
      sums[each] = fma(x.w, w.w, fma(x.z, w.z, fma(x.y, w.y, fma(x.x, w.x, sums[each]))));
    }
  }
  return sums;
}

FN void main() {
  const int row = int(GROUP_Y);
  const int first_rank = 4 * int(GROUP_X);
  const Factor factor = find_factor(row);
  if (!factor.is_mine || first_rank >= factor.rank) return;
  precise vec4 sums = vec4(0.0f);
  if (op.is_embedding == 0) {
    sums = multiply(factor, row, first_rank);
  } else if (thread() == 0) {
    sums = look_up(factor, row, first_rank);
  }
  UNROLL for (int each = 0; each < 4; ++each) sums[each] = lane_group_sum(sums[each], 128u);
  if (thread() == 0) shrunk[(row * op.shrunk_stride + first_rank) / 4] = sums;
}
