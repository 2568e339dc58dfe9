// Gated linear attention (see program/ops.h) in its recurrent form, one token after
// another. A workgroup keeps some columns of one head's state matrix in registers, and a lane group
// has one column. It loads the snapshot from the start of the block and replays the journal with
// the same code that new tokens take, so chunked prefill changes no bit.
#include "gpu/kernels/common.glsl"
#include "gpu/kernels/lane_groups.glsl"
READS(0, int, table)
READS(1, float, values)
READS(2, float, a_log)
READS(3, float, bonus)
WRITES(4, float, states)
WRITES(5, float, result)
TAKES(LinearAttentionParameters)
#include "gpu/kernels/journal.glsl"
SIZE_CONSTANT(0, kDepth)  // Each thread holds this many key dimensions.
CONSTANT(1, kRule)
// VARIANT(4, 3)
// VARIANT(8, 0)
// VARIANT(8, 1)
// VARIANT(8, 2)
// VARIANT(4, ANY)
// VARIANT(8, ANY)
// VARIANT(16, ANY)
SHARED(float, decays, 256)  // The workgroup's columns share the work of a decay for each channel.

CONST int kLaneGroup = 16;  // This many threads work on each column.

// `row` is negative for a token of the journal, which is at `entry`.
FN float input_of(int row, int entry, int index) {
  return row < 0 ? states[entry + index] : new_input(row, int(GROUP_Y), index);
}

FN float softplus(float x) {
  // A GPU's logarithm is inaccurate near 1, so a series serves there.
  const float power = bounded_exp(x);
  const float series = power * (1.0f - power * (0.5f - power * (0.33333333f - power * 0.25f)));
  return x > 20.0f ? x : power < 0.03f ? series : log(1.0f + power);
}

FN void share_channel_decays(int row, int entry, int whole_head) {
  barrier();
  for (int at = thread(); at < int(kDepth) * kLaneGroup; at += kThreads) {
    const int channel = min(at, op.key_size - 1);
    const float dt = input_of(row, entry, op.key_size + op.value_size + channel);
    decays[at] = bounded_exp(kRule == kRwkvRule
                                 ? -bounded_exp(a_log[whole_head * op.key_size + channel] + dt)
                                 : -bounded_exp(a_log[whole_head]) * softplus(dt));
  }
  barrier();
}

FN float read_column(INOUT_ARRAY(float, probe, kDepth), INOUT_ARRAY(float, matrix, kDepth)) {
  float sum = 0.0f;
  UNROLL for (int at = 0; at < int(kDepth); ++at) sum = fma(probe[at], matrix[at], sum);
  return lane_group_sum(sum, uint(kLaneGroup));
}

// Returns the L2-normalized probe times the lane group's column of the matrix, and the factor that
// normalized it.
FN vec2 recall(INOUT_ARRAY(float, probe, kDepth), INOUT_ARRAY(float, matrix, kDepth)) {
  const float scale = 1.0f / sqrt(read_column(probe, probe) + 1e-6f);
  return vec2(read_column(probe, matrix) * scale, scale);
}

FN void main() {
  if (int(GROUP_Z) >= table[kStepRuns]) return;
  const int head = int(GROUP_Y);
  const int whole_head = op.first_head + head;
  const bool is_delta_rule = kRule == kDeltaRule || kRule == kChannelDeltaRule;
  const int lane = thread() % kLaneGroup;
  const int wanted_column = int(GROUP_X) * kStateColumns + thread() / kLaneGroup;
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

    float answer = 0.0f;
    if (kRule == kRwkvRule && row >= 0) {
      float favoured[kDepth];
      UNROLL for (int at = 0; at < int(kDepth); ++at) {
        const int channel = min(at * kLaneGroup + lane, op.key_size - 1);
        favoured[at] = fma(bonus[whole_head * op.key_size + channel] * key[at], value, matrix[at]);
      }
      answer = read_column(query, favoured);
    }

    float decay = 1.0f;
    float update = value;
    if (kRule == kChannelDeltaRule || kRule == kRwkvRule) {
      share_channel_decays(row, entry, whole_head);
      UNROLL for (int at = 0; at < int(kDepth); ++at) matrix[at] *= decays[at * kLaneGroup + lane];
    } else {
      float time_step = softplus(input_of(row, entry, gates));
      if (kRule == kMambaRule) time_step = min(max(time_step, op.min_step), op.max_step);
      decay = bounded_exp(-bounded_exp(a_log[whole_head]) * time_step);
      update = value * time_step;
    }
    if (is_delta_rule) {
      const vec2 known = recall(key, matrix);
      const float beta = input_of(row, entry, gates + op.dts);
      update = times_sigmoid(value - decay * known.x, beta) * known.y;
    }
    UNROLL for (int at = 0; at < int(kDepth); ++at) {
      matrix[at] = fma(key[at], update, matrix[at] * decay);
    }
    if (row < 0) continue;

    if (is_delta_rule) answer = recall(query, matrix).x / sqrt(float(op.key_size));
    if (kRule == kMambaRule) answer = fma(bonus[whole_head], value, read_column(query, matrix));
    if (lane == 0 && owned > 0) {
      result[row * op.value_stride + whole_head * op.value_size + column] = answer;
    }
    if ((position + 1) % kPage != 0) continue;
    const int next = matrix_at(table[states_at + (position + 1) / kPage], head) + own;
    UNROLL for (int at = 0; at < int(kDepth); ++at) {
      if (at * kLaneGroup + lane < owned) states[next + at * kLaneGroup + lane] = matrix[at];
    }
  }
}
