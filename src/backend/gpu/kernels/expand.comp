// Multiplies what shrink.comp gave by each row's B. For a matmul, it adds any bias and so makes the
// row biases. For an embedding, it adds to the result. A thread takes four columns.
#include "gpu/kernels/low_rank.glsl"
READS(2, float, shrunk)
READS(3, vec4, biases)
WRITES(4, vec4, result)

FN void main() {
  const int quad = int(GROUP_X) * kThreads + thread();
  const int row = int(GROUP_Y);
  const Factor factor = find_factor(row);
  if (!factor.is_mine || quad >= op.quads) return;
  const int at = row * op.quads + quad;

  // Adding -0 changes no bit, not even of a zero, so a row with no adapter keeps its result.
  precise vec4 x = vec4(uintBitsToFloat(OPAQUE(0x80000000u)));
  if (op.has_bias != 0) x = biases[quad];
  if (op.is_embedding != 0) x = result[at];
  if (factor.rank > 0) {
    precise vec4 sums = vec4(0.0f);
    for (int rank = 0; rank < factor.rank; ++rank) {
      const vec4 w = factor_elements(factor, quad, rank);
      const float t = shrunk[row * op.shrunk_stride + rank];
      UNROLL for (int each = 0; each < 4; ++each) sums[each] = fma(t, w[each], sums[each]);
    }
    const vec4 scales = factor_scales(factor, quad);
    UNROLL for (int each = 0; each < 4; ++each) x[each] = fma(sums[each], scales[each], x[each]);
  }
  result[at] = x;
}
