// Activation quantization: turns the input of a matmul into 8-bit quants. A thread takes a block.
#include "gpu/kernels/common.glsl"
READS(0, int, table)
READS(1, vec4, source)
WRITES(2, uvec4, quants)
WRITES(2, uvec2, quant_scales)
TAKES(QuantizeParameters)
#include "gpu/kernels/quantized_rows.glsl"

FN void main() {
  const int at = int(GROUP_X) * kThreads + thread();
  if (at >= table[kStepRows] * op.rows_each * op.blocks) return;
  vec4 quads[8];
  UNROLL for (int quad = 0; quad < 8; ++quad) quads[quad] = source[8 * at + quad];
  store_quantized(at / op.blocks, at % op.blocks, op.blocks, quads);
}
