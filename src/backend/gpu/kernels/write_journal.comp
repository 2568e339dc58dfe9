// Writes a row's inputs to its state's journal, once linear attention has read what was there. Also
// pads the result.
#include "gpu/kernels/common.glsl"
READS(0, int, table)
READS(1, float, values)
WRITES(2, float, states)
WRITES(3, float, result)
TAKES(LinearAttentionParameters)
#include "gpu/kernels/journal.glsl"

FN void main() {
  const int head = int(GROUP_X);
  const int row = int(GROUP_Y);
  if (row >= table[kStepRows]) return;
  const int padding = op.heads * op.value_size + thread();
  if (head == 0 && padding < op.value_stride) result[row * op.value_stride + padding] = 0.0f;

  const int state = table[row_at(row) + kRowJournal];
  if (state < 0) return;
  const int entry = entry_at(state, head, table[row_at(row) + kRowPosition]);
  for (int at = thread(); at < entry_words(); at += kThreads) {
    states[entry + at] = new_input(row, head, at);
  }
}
