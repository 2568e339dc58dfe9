// Activation quantization, for an input of a matmul that the kernel before it has not quantized. A
// thread takes a quad.
#include "gpu/kernels/common.glsl"
#include "gpu/kernels/lane_groups.glsl"
READS(0, int, table)
READS(1, vec4, source)
READS(2, vec4, gains)
WRITES(3, uint, quants)
TAKES(QuantizeParameters)
#include "gpu/kernels/quantized_rows.glsl"

FN void main() {
  if (int(GROUP_Y) >= table[kStepRows]) return;
  const int row = int(GROUP_Y) * op.rows_each + int(GROUP_Z);
  const bool is_real = int(GROUP_X) * kThreads + thread() < 8 * op.blocks;
  const int quad = is_real ? int(GROUP_X) * kThreads + thread() : 0;
  const QuadPlace place = quad_place(is_real, row, quad, op.blocks, op.pitch);
  vec4 x = source[row * 8 * op.blocks + quad];
  if (op.has_gains != 0) x = defer_norm(place, x, gains[quad]);
  store_quantized(place, x);
}
