// RMSNorm or LayerNorm of whole rows, one for each workgroup. It can also quantize the result for
// the matmul that follows.
#include "gpu/kernels/common.glsl"
#include "gpu/kernels/lane_groups.glsl"
READS(0, int, table)
READS(1, vec4, source)
READS(2, vec4, gains)
READS(3, vec4, biases)
WRITES(4, vec4, result)
WRITES(5, uint, quants)
TAKES(NormParameters)
#include "gpu/kernels/quantized_rows.glsl"

FN void main() {
  const int row = int(GROUP_X);
  if (row >= table[kStepRows]) return;
  const int start = row * op.stride / 4;

  float mean = 0.0f;
  if (op.is_centred != 0) {
    for (int quad = thread(); quad < op.stride / 4; quad += kThreads) {
      const vec4 x = source[start + quad];
      mean += x.x + x.y + x.z + x.w;
    }
    mean = lane_group_sum(mean, 128u) / float(op.size);
  }
  float squares = 0.0f;
  for (int quad = thread(); quad < op.stride / 4; quad += kThreads) {
    const vec4 x = source[start + quad];
    UNROLL for (int at = 0; at < 4; ++at) {
      const float offset = 4 * quad + at < op.size ? x[at] - mean : 0.0f;
      squares = fma(offset, offset, squares);
    }
  }
  const float factor = 1.0f / sqrt(lane_group_sum(squares, 128u) / float(op.size) + op.epsilon);

  // Gains and biases are padded with zeros, and so the result is too.
  for (int first = 0; first < op.stride / 4; first += kThreads) {
    const bool is_real = first + thread() < op.stride / 4;
    const int quad = is_real ? first + thread() : 0;
    vec4 x = (source[start + quad] - vec4(mean)) * vec4(factor) * gains[quad];
    if (op.has_bias != 0) x += biases[quad];
    if (is_real) result[start + quad] = x;
    if (op.quant_pitch != 0) {
      store_quantized(quad_place(is_real, row, quad, op.stride / kBlock, op.quant_pitch), x);
    }
  }
}
