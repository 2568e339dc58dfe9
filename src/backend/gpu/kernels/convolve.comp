// A causal depthwise conv1d. A thread takes one column through the tokens of a run.
// backend/recurrence.h describes its state.
#include "gpu/kernels/common.glsl"
READS(0, int, table)
READS(1, float, source)
READS(2, float, filters)
READS(3, float, biases)
WRITES(4, float, states)  // [state][row of history][column]
WRITES(5, float, result)
TAKES(ConvolveParameters)

CONST int kMaxTaps = 16;

// `token` counts from the start of the state's block, and is negative for the positions before it.
FN int history_at(int state, int token, int column) {
  return (state * (op.taps - 1 + kPage) + op.taps - 1 + token) * op.columns + column;
}

FN void main() {
  const int own = int(GROUP_X) * kThreads + thread();
  if (int(GROUP_Y) >= table[kStepRuns] || own >= op.columns) return;
  const int column = op.first_column + own;
  const int run = table[kStepRunsAt] + int(GROUP_Y) * op.run_words;
  const int first_row = table[run + kRunFirstRow];
  const int end_row = first_row + table[run + kRunRows];
  const int states_at = table[run + kRunStatesAt];
  int position = table[row_at(first_row) + kRowPosition];
  int state = table[states_at + position / kPage];

  float taps[kMaxTaps];  // These two arrays have the newest entry first.
  float seen[kMaxTaps];
  UNROLL for (int age = 0; age < kMaxTaps; ++age) {
    taps[age] = 0.0f;
    seen[age] = 0.0f;
    if (age < op.taps && column < op.width) taps[age] = filters[(column + 1) * op.taps - 1 - age];
    if (age < min(op.taps - 1, position)) {
      seen[age] = states[history_at(state, position % kPage - 1 - age, own)];
    }
  }
  const float bias = op.has_bias != 0 ? biases[column] : 0.0f;
  for (int row = first_row; row < end_row; ++row) {
    UNROLL for (int age = kMaxTaps - 1; age > 0; --age) seen[age] = seen[age - 1];
    seen[0] = source[row * op.stride + column];
    precise float sum = bias;
    UNROLL for (int age = kMaxTaps - 1; age >= 0; --age) {
      sum = age < op.taps ? fma(taps[age], seen[age], sum) : sum;
    }
    result[row * op.stride + column] = sum;
    states[history_at(state, position % kPage, own)] = seen[0];
    ++position;
    if (position % kPage != 0) continue;
    state = table[states_at + position / kPage];
    UNROLL for (int age = 0; age < kMaxTaps - 1; ++age) {
      if (age < op.taps - 1) states[history_at(state, -1 - age, own)] = seen[age];
    }
  }
}
