// Copies each row to the state of its block of positions, or back. A thread takes four columns.
#include "gpu/kernels/common.glsl"
READS(0, int, table)
WRITES(1, uvec4, states)  // [state][token][column]
WRITES(2, uvec4, values)
TAKES(SpillParameters)

FN void main() {
  const int own = int(GROUP_X) * kThreads + thread();
  const int row = int(GROUP_Y);
  if (row >= table[kStepRows] || own >= op.columns) return;
  const int token = table[row_at(row) + kRowPosition] % kPage;
  const int kept = (table[row_at(row) + kRowJournal] * kPage + token) * op.columns + own;
  const int at = row * op.stride + op.first_column + own;
  if (op.reloads != 0) {
    values[at] = states[kept];
  } else {
    states[kept] = values[at];
  }
}
