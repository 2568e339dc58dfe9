// What the GEMV and GEMM kernels have in common: their operands, their arithmetic and their
// epilogue.
//
// All give the same bits, which keeps a token's result independent of the batch size. A row's
// blocks are cut into kKSplits K splits by their count alone. Each split is summed from zero in
// ascending order, and the splits are then added in ascending order.
#include "gpu/kernels/common.glsl"
READS(0, int, table)
READS(1, uvec4, inputs)  // These are floats, or what quantized_rows.glsl writes.
READS(1, uvec2, input_scales)
READS(2, uvec4, weights)
READS(2, uint, weight_words)
READS(3, float, biases)
READS(4, float, residual)
READS(5, int, routes)  // The choices, or each expert's list of them.
WRITES(6, float, result)
TAKES(MatMulParameters)
#include "gpu/kernels/weights.glsl"

FN int unit_count() { return op.blocks * units_per_block(); }
FN int units_per_k_split() { return (op.blocks + kKSplits - 1) / kKSplits * units_per_block(); }

// The rows that are multiplied by one matrix.
struct Work {
  int rows;
  int matrix;  // An index into the bound matrices.
};

FN int members_at() { return (op.first_expert + int(GROUP_Z)) * op.member_words; }

FN Work find_work() {
  Work work;
  work.rows = table[kStepRows];
  work.matrix = int(GROUP_Z);
  if (op.routing == kForOneExpert) work.rows = routes[members_at()];
  if (op.routing == kForOneChoice) {
    const int choice = int(GROUP_Z);
    work.matrix = choice < work.rows * op.top_k ? routes[2 * choice] - op.first_expert : -1;
    work.rows = work.matrix >= 0 && work.matrix < op.experts ? 1 : 0;
  }
  return work;
}

FN int output_row(int member) {
  if (op.routing == kForOneExpert) return routes[members_at() + 1 + member];
  return op.routing == kForOneChoice ? int(GROUP_Z) : member;
}

// Returns the first vector of a member's input. Members past the end repeat the last one.
FN int input_start(Work work, int member) {
  return output_row(min(member, work.rows - 1)) / op.choices_per_input * op.in_vectors;
}

FN int micro_panel_start(Work work, int column) {
  return work.matrix * op.expert_vectors + column / kMicroPanelRows * op.micro_panels.vectors;
}

// `scales.x` is the scale of a block of quants, and `offsets` has the sum of each group's values.
FN Unit load_input(int start, int unit) {
  Unit x;
  x.first = inputs[start + 2 * unit];
  x.second = inputs[start + 2 * unit + 1];
  x.scales = vec2(0.0f);
  x.offsets = vec2(0.0f);
  if (has_float_weights()) return x;
  const uvec2 words = input_scales[2 * (start + 2 * op.blocks) + unit];
  const float scale = uintBitsToFloat(words.x);
  const int low = int(words.y << 16) >> 16;
  const int high = int(words.y) >> 16;
  precise vec2 sums = vec2(float(kGroups == 1u ? low + high : low) * scale, float(high) * scale);
  x.scales = vec2(scale);
  if (kOffsets != 0u) x.offsets = sums;
  return x;
}

FN int dot16(uvec4 a, uvec4 b, int sum) {
  return dot4(a.w, b.w, dot4(a.z, b.z, dot4(a.y, b.y, dot4(a.x, b.x, sum))));
}

FN float add_floats(float start, uvec4 w, uvec4 x) {
  precise float sum = start;
  UNROLL for (int at = 0; at < 4; ++at) {
    sum = fma(uintBitsToFloat(w[at]), uintBitsToFloat(x[at]), sum);
  }
  return sum;
}

FN float add_group(float start, int dots, Unit w, Unit x, int group) {
  precise float sum = fma(float(dots) * w.scales[group], x.scales.x, start);
  if (kOffsets != 0u) sum = fma(w.offsets[group], x.offsets[group], sum);
  return sum;
}

FN float add_unit(float sum, Unit w, Unit x) {
  if (has_float_weights()) return add_floats(add_floats(sum, w.first, x.first), w.second, x.second);
  const int first = dot16(w.first, x.first, 0);
  if (kGroups == 1u) return add_group(sum, dot16(w.second, x.second, first), w, x, 0);
  return add_group(add_group(sum, first, w, x, 0), dot16(w.second, x.second, 0), w, x, 1);
}

// `column` counts from the bound part of the matrix.
FN void epilogue(Work work, int member, int column, float sum) {
  if (member >= work.rows || column >= op.columns) return;
  const int whole_column = op.first_column + column;
  const int at = output_row(member) * op.stride + whole_column;
  precise float x = sum;
  precise float factor = 1.0f;
  if (op.has_bias != 0) x += biases[work.matrix * op.expert_bias_words + whole_column];
  if (op.has_factor != 0) factor = result[at];
  if (op.clamp_slope != 0.0f) {
    x = min(x, op.clamp_limit) * op.clamp_slope;
    factor = (min(max(factor, -op.clamp_limit), op.clamp_limit) + 1.0f) / op.clamp_slope;
  }
  x = activate(op.activation, x) * factor;
  if (op.has_residual != 0) x += residual[at];
  result[at] = whole_column < op.width ? x : 0.0f;
}
