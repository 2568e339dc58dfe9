// Looks rows up in a table. A thread takes four columns.
#include "gpu/kernels/common.glsl"
READS(0, int, table)
READS(1, uvec4, weights)
READS(1, uint, weight_words)
READS(2, int, draws)
WRITES(3, vec4, result)
TAKES(EmbedParameters)
#include "gpu/kernels/weights.glsl"

FN vec4 quad_of_row(int index, int quad) {
  const int lane = index % kPanelSize;
  const int quads = 8 / units_per_block();
  const Unit unit = dequantize_unit(
      load_unit(index / kPanelSize * op.panels.vectors, lane, quad / quads, 0), lane);
  const bool is_first = quad % quads < quads / 2;
  const uvec4 words = is_first ? unit.first : unit.second;
  const uint quants = quad % 4 < 2 ? (quad % 2 == 0 ? words.x : words.y)
                                  : (quad % 2 == 0 ? words.z : words.w);
  const float scale = is_first || kGroups == 1u ? unit.scales.x : unit.scales.y;
  const float offset = is_first || kGroups == 1u ? unit.offsets.x : unit.offsets.y;
  vec4 x;
  UNROLL for (int at = 0; at < 4; ++at) {
    x[at] = has_float_weights() ? uintBitsToFloat(words[at])
                                : scale * signed_byte(quants, at) + offset;
    if (4 * quad + at >= op.width) x[at] = 0.0f;
  }
  return x;
}

FN void main() {
  const int quad = int(GROUP_X) * kThreads + thread();
  const int row = int(GROUP_Y);
  if (row >= table[kStepRows] || quad >= op.stride / 4) return;
  int index = op.index_word >= 0 ? table[row_at(row) + op.index_word] : 0;
  if (index < 0) index = draws[-1 - index];  // It is a drawn_token().
  index += op.index_addend;
  if (index < 0 || index >= op.table_rows) {
    result[row * op.stride / 4 + quad] = vec4(0.0f);
  } else if (index >= op.first_row && index < op.end_row) {
    result[row * op.stride / 4 + quad] = quad_of_row(index - op.first_row, quad);
  }
}
