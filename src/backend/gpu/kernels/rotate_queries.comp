// Applies RoPE and the score scale to one head's query.
#include "gpu/kernels/common.glsl"
READS(0, int, table)
READS(1, float, source)
WRITES(2, float, queries)  // [row][head][padded size]
TAKES(AttentionParameters)
#include "gpu/kernels/rope.glsl"

FN void main() {
  const int head = int(GROUP_X);
  const int row = int(GROUP_Y);
  if (row >= table[kStepRows]) return;
  for (int at = thread(); at < op.padded_size; at += kThreads) {
    prepared[at] = rotated(row, row * op.query_stride + head * op.head_size, at) * op.scale;
  }
  hadamard();
  for (int at = thread(); at < op.padded_size; at += kThreads) {
    queries[(row * op.heads + head) * op.padded_size + at] = prepared[at];
  }
}
