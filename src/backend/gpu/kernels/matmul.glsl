// What the GEMV and GEMM kernels have in common: their operands and their arithmetic.
//
// All give the same bits, which keeps a token's result independent of the batch size. A row's
// blocks are cut into at most kKSplits K splits by their count alone. Each is summed from zero in
// ascending order, and the splits are then added in ascending order.
#include "gpu/kernels/common.glsl"
READS(0, int, table)
READS(1, uvec4, inputs)  // These are floats, or quantized as interface.glsl describes.
READS(1, float, input_planes)
READS(2, uvec4, weights)
READS(2, uint, weight_words)
READS(3, vec4, biases)
READS(4, vec4, residual)
READS(4, float, choice_words)  // No expert has a residual.
READS(5, int, routes)  // The choices, or each expert's list of them.
READS(5, vec4, gains)  // No expert has these.
WRITES(6, vec4, result)
WRITES(7, uint, quants)
TAKES(MatMulParameters)
#include "gpu/kernels/weights.glsl"

FN bool has_flag(int flag) { return (op.flags & flag) != 0; }
FN int unit_count() { return op.blocks * units_per_block(); }
FN int units_per_k_split() {
  const int most = kKSplits * kRoundUnits;
  return (op.blocks + most - 1) / most * kRoundUnits * units_per_block();
}
FN int k_split_count() { return (unit_count() + units_per_k_split() - 1) / units_per_k_split(); }

// The rows that are multiplied by one matrix.
struct Work {
  int rows;
  int matrix;  // An index into the bound matrices.
  bool is_factor;
};

FN int members_at() { return (op.first_expert + int(GROUP_Z)) * op.member_words; }

FN Work find_work() {
  Work work;
  work.rows = table[kStepRows];
  work.matrix = int(GROUP_Z);
  work.is_factor = false;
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
  if (op.routing == kForOneHead) return member * op.top_k + op.first_expert + int(GROUP_Z);
  return op.routing == kForOneChoice ? int(GROUP_Z) : member;
}

// A workgroup makes each of its tiles in one pass or, with the factor first, in two.
FN int passes() { return has_flag(kMakesFactor) ? 2 : 1; }

FN Work in_pass(Work work, int pass) {
  work.is_factor = pass + 1 < passes();
  return work;
}

// A binding starts with the main matrix or bias, or with the factor's if that comes first.
FN int pass_offset(Work work, int factor_vectors) {
  return max(work.is_factor ? factor_vectors : -factor_vectors, 0);
}

// Members past the end repeat the last one.
FN int input_row(Work work, int member) {
  return output_row(min(member, work.rows - 1)) / op.choices_per_input;
}

FN int panel_start(Work work, int column) {
  return pass_offset(work, op.factor_vectors) + work.matrix * op.expert_vectors +
         column / kPanelSize * op.panels.vectors;
}

// Returns the first of a unit's two vectors.
FN int input_at(int row, int unit) {
  return 2 * (has_float_weights() ? row * unit_count() + unit : unit * op.in_pitch + row);
}

FN int input_plane_at(int plane, int row, int block) {
  return ((8 + plane) * op.blocks + block) * op.in_pitch + row;
}

FN int sum_plane(int group) { return kGroups == 1u ? kSumPlane : kHalfSumPlane + group; }

// `scales.x` is the scale of a block of quants, and `offsets` has the sum of each group's values.
FN Unit load_input(int row, int unit) {
  Unit x;
  x.first = inputs[input_at(row, unit)];
  x.second = inputs[input_at(row, unit) + 1];
  x.scales = vec2(0.0f);
  x.offsets = vec2(0.0f);
  if (has_float_weights()) return x;
  x.scales = vec2(input_planes[input_plane_at(kScalePlane, row, unit)]);
  if (kOffsets == 0u) return x;
  x.offsets.x = input_planes[input_plane_at(sum_plane(0), row, unit)];
  if (kGroups == 2u) x.offsets.y = input_planes[input_plane_at(sum_plane(1), row, unit)];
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
