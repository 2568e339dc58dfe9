// The elementwise ops, and those that only move columns or rows.
#include "gpu/kernels/common.glsl"
READS(0, int, table)
READS(1, float, left)
READS(2, float, right)
WRITES(3, float, result)
TAKES(ElementwiseParameters)

FN float element(int row, int column) {
  const int left_at = row * op.left_stride;
  const int right_at = row * op.right_stride;
  if (op.kind == kElementwiseGather) {
    const float index = right[column];
    return index >= 0.0f && index < float(op.left_width) ? left[left_at + int(index)] : 0.0f;
  }
  if (op.kind == kElementwiseConcatenate && column >= op.left_width) {
    return right[right_at + column - op.left_width];
  }
  const float x = left[left_at + column + (op.kind == kElementwiseSlice ? op.first : 0)];
  if (op.kind == kElementwiseActivate) return activate(op.activation, x);
  if (op.kind == kElementwiseScale) return soft_cap(x * op.factor, op.cap);
  if (op.kind > kElementwiseGate) return x;
  const float y = right[right_at + column];
  return op.kind == kElementwiseAdd        ? x + y
         : op.kind == kElementwiseMultiply ? x * y
                                           : times_sigmoid(x, y);
}

FN void main() {
  const int column = int(GROUP_X) * kThreads + thread();
  const int row = int(GROUP_Y);
  if (row >= table[kStepRows] || column >= op.stride) return;
  const int from = op.kind == kElementwisePick ? table[row_at(row) + kRowToken] - op.first : row;
  if (from < 0 || from >= op.left_rows) return;
  float x = 0.0f;
  if (column < op.width) x = element(from, column);
  result[row * op.stride + column] = x;
}
