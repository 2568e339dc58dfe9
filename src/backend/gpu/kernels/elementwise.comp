// The elementwise ops, and those that only move columns or rows.
#include "gpu/kernels/common.glsl"
READS(0, int, table)
READS(1, float, left)
READS(2, float, right)
READS(3, float, biases)
WRITES(4, float, result)
TAKES(ElementwiseParameters)

FN float activate_alone(float x) {
  if (op.activation < kSigmoid) return activate(op.activation, x);
  if (op.activation == kSigmoid) return times_sigmoid(1.0f, x);
  if (op.activation == kTanh) return soft_cap(x, 1.0f);
  if (op.activation == kExp) return bounded_exp(x);
  // This is softplus, by the series in backend/arithmetic.h.
  const float t = bounded_exp(-abs(x));
  const float s = t / (2.0f + t);
  float series = 0.0f;
  UNROLL for (int power = 13; power > 0; power -= 2) {
    series = fma(series, s * s, 2.0f / float(power));
  }
  return fma(series, s, relu(x));
}

FN float element_of_slice(int row, int column) {
  const int size = op.width / op.heads;
  const int left_size = op.left_width / op.heads;
  const int head = column / size;
  const int at = column % size + op.first;
  return at < left_size ? left[row * op.left_stride + head * left_size + at] : 0.0f;
}

FN float element(int row, int column) {
  const int left_at = row * op.left_stride;
  if (op.kind == kElementwiseGather) {
    const float index = right[column];
    return index >= 0.0f && index < float(op.left_width) ? left[left_at + int(index)] : 0.0f;
  }
  if (op.kind == kElementwiseSlice) return element_of_slice(row, column);
  if (op.kind == kElementwiseConcatenate && column >= op.left_width) {
    return right[row * op.right_stride + column - op.left_width];
  }
  const float x = left[left_at + column];
  if (op.kind == kElementwiseConcatenate) return x;
  if (op.kind == kElementwisePick) return x;
  if (op.kind == kElementwiseActivate) return activate_alone(x);
  if (op.kind == kElementwiseScale) return soft_cap(x * op.factor, op.cap);
  if (op.kind == kElementwiseAffine) {
    const float sum = fma(x, right[column / op.gain_run], biases[column / op.bias_run]);
    return sum < op.low ? op.low : sum > op.high ? op.high : sum;
  }
  if (op.kind == kElementwiseClip) {
    const float raised = x < right[0] ? right[0] : x;
    return raised > biases[0] ? biases[0] : raised;
  }
  if (op.kind >= kElementwiseEmbedImage) {
    if (right[row * op.right_stride] == 0.0f) return x;
    const float given = right[row * op.right_stride + 1 + op.first + column];
    return op.kind == kElementwiseAddImage ? x + given : given;
  }
  const float y = right[row * op.right_stride + column];
  if (op.kind == kElementwiseGate) return times_sigmoid(x, y);
  return op.kind == kElementwiseAdd ? x + y : op.kind == kElementwiseMultiply ? x * y : x - y;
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
