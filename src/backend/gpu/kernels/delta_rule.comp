// Takes some columns of one head's matrix through a run, in registers. It starts from the block's
// start and goes through the journal with the code that new tokens take, so chunking changes no bit.
#include "gpu/kernels/common.glsl"
#include "gpu/kernels/teams.glsl"
READS(0, int, table)
READS(1, float, values)
READS(2, float, a_log)
WRITES(3, float, states)
WRITES(4, float, result)
TAKES(DeltaParameters)
#include "gpu/kernels/delta.glsl"
SIZE_CONSTANT(0, kDepth)  // The key dimensions of each thread.
// VARIANT(4)
// VARIANT(8)
// VARIANT(16)

CONST int kTeam = 16;  // For each column.

// `row` is negative for a token of the journal, which is at `entry`.
FN float input_of(int row, int entry, int index) {
  return row < 0 ? states[entry + index] : new_input(row, int(GROUP_Y), index);
}

FN float decay_of(float a_log, float dt) {
  // A GPU's logarithm is poor near 1.
  const float power = bounded_exp(dt);
  const float series = power * (1.0f - power * (0.5f - power * (0.33333333f - power * 0.25f)));
  const float softplus = dt > 20.0f ? dt : power < 0.03f ? series : log(1.0f + power);
  return bounded_exp(-bounded_exp(a_log) * softplus);
}

// The probe, scaled to length 1, times the team's column of the matrix. Also gives that scale.
FN vec2 recall(INOUT_ARRAY(float, probe, kDepth), INOUT_ARRAY(float, matrix, kDepth)) {
  float squares = 0.0f;
  float sum = 0.0f;
  UNROLL for (int at = 0; at < int(kDepth); ++at) {
    squares = fma(probe[at], probe[at], squares);
    sum = fma(probe[at], matrix[at], sum);
  }
  const float scale = 1.0f / sqrt(team_sum(squares, uint(kTeam)) + 1e-6f);
  return vec2(team_sum(sum, uint(kTeam)) * scale, scale);
}

FN void main() {
  if (int(GROUP_Z) >= table[kStepRuns]) return;
  const int head = int(GROUP_Y);
  const int lane = thread() % kTeam;
  const int wanted_column = int(GROUP_X) * kDeltaColumns + thread() / kTeam;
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
    const int dimension = at * kTeam + lane;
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
      const int dimension = at * kTeam + lane;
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
      if (at * kTeam + lane < owned) states[next + at * kTeam + lane] = matrix[at];
    }
  }
}
