// The gated delta rule (see DeltaRule in program/ops.h) in its recurrent form, one token after
// another. A workgroup keeps some columns of one head's state matrix in registers, and a lane group
// has one column. It loads the snapshot from the start of the block and replays the journal with
// the same code that new tokens take, so chunked prefill changes no bit.
#include "gpu/kernels/common.glsl"
#include "gpu/kernels/lane_groups.glsl"
READS(0, int, table)
READS(1, float, values)
READS(2, float, a_log)
WRITES(3, float, states)
WRITES(4, float, result)
TAKES(DeltaParameters)
#include "gpu/kernels/delta.glsl"
SIZE_CONSTANT(0, kDepth)  // Each thread holds this many key dimensions.
// VARIANT(4)
// VARIANT(8)
// VARIANT(16)

CONST int kLaneGroup = 16;  // This many threads work on each column.

// `row` is negative for a token of the journal, which is at `entry`.
FN float input_of(int row, int entry, int index) {
  return row < 0 ? states[entry + index] : new_input(row, int(GROUP_Y), index);
}

FN float decay_of(float a_log, float dt) {
  // A GPU's logarithm is inaccurate near 1, so softplus uses a series there.
  const float power = bounded_exp(dt);
  const float series = power * (1.0f - power * (0.5f - power * (0.33333333f - power * 0.25f)));
  const float softplus = dt > 20.0f ? dt : power < 0.03f ? series : log(1.0f + power);
  return bounded_exp(-bounded_exp(a_log) * softplus);
}

// Returns the L2-normalized probe times the lane group's column of the matrix, and the factor that
// normalized it.
FN vec2 recall(INOUT_ARRAY(float, probe, kDepth), INOUT_ARRAY(float, matrix, kDepth)) {
  float squares = 0.0f;
  float sum = 0.0f;
  UNROLL for (int at = 0; at < int(kDepth); ++at) {
    squares = fma(probe[at], probe[at], squares);
    sum = fma(probe[at], matrix[at], sum);
  }
  const float scale = 1.0f / sqrt(lane_group_sum(squares, uint(kLaneGroup)) + 1e-6f);
  return vec2(lane_group_sum(sum, uint(kLaneGroup)) * scale, scale);
}

FN void main() {
  if (int(GROUP_Z) >= table[kStepRuns]) return;
  const int head = int(GROUP_Y);
  const int lane = thread() % kLaneGroup;
  const int wanted_column = int(GROUP_X) * kDeltaColumns + thread() / kLaneGroup;
  const int column = min(wanted_column, op.value_size - 1);
  const int run = table[kStepRunsAt] + int(GROUP_Z) * op.run_words;
  const int first_row = table[run + kRunFirstRow];
  const int states_at = table[run + kRunStatesAt];
  const int first = table[row_at(first_row) + kRowPosition];
  const int end = first + table[run + kRunRows];
  const int first_state = table[states_at + first / kPage];
  const int own = column * op.key_size;
  const int owned = wanted_column == column ? op.key_size : 0;

  float matrix[kDepth];
  UNROLL for (int at = 0; at < int(kDepth); ++at) {
    const int dimension = at * kLaneGroup + lane;
    matrix[at] = 0.0f;
    if (first >= kPage && dimension < owned) {
      matrix[at] = states[matrix_at(first_state, head) + own + dimension];
    }
  }

  for (int position = first - first % kPage; position < end; ++position) {
    const int row = position < first ? -1 : first_row + position - first;
    const int entry = entry_at(first_state, head, position);
    float key[kDepth];
    float query[kDepth];
    UNROLL for (int at = 0; at < int(kDepth); ++at) {
      const int dimension = at * kLaneGroup + lane;
      key[at] = 0.0f;
      query[at] = 0.0f;
      if (dimension < op.key_size) {
        key[at] = input_of(row, entry, dimension);
        query[at] = values[op.query_at + key_offset(max(row, 0), head) + dimension];
      }
    }
    const int gates = op.key_size + op.value_size;
    const float value = input_of(row, entry, op.key_size + column);
    const float decay = decay_of(a_log[op.first_head + head], input_of(row, entry, gates));
    const float beta = input_of(row, entry, gates + 1);

    const vec2 known = recall(key, matrix);
    const float update = times_sigmoid(value - decay * known.x, beta) * known.y;
    UNROLL for (int at = 0; at < int(kDepth); ++at) {
      matrix[at] = fma(key[at], update, matrix[at] * decay);
    }
    if (row < 0) continue;

    const float answer = recall(query, matrix).x / sqrt(float(op.key_size));
    if (lane == 0 && owned > 0) {
      result[row * op.value_stride + (op.first_head + head) * op.value_size + column] = answer;
    }
    if ((position + 1) % kPage != 0) continue;
    const int next = matrix_at(table[states_at + (position + 1) / kPage], head) + own;
    UNROLL for (int at = 0; at < int(kDepth); ++at) {
      if (at * kLaneGroup + lane < owned) states[next + at * kLaneGroup + lane] = matrix[at];
    }
  }
}
