// Adds up the results of each row's experts, times their routing weights.
#include "gpu/kernels/common.glsl"
READS(0, int, table)
READS(1, float, choices)
READS(2, float, parts)
WRITES(3, float, result)
TAKES(RouteParameters)

FN void main() {
  const int column = int(GROUP_X) * kThreads + thread();
  const int row = int(GROUP_Y);
  if (row >= table[kStepRows] || column >= op.stride) return;
  float sum = 0.0f;
  for (int choice = row * op.top_k; choice < (row + 1) * op.top_k; ++choice) {
    const float routing_weight = op.weighs_input != 0 ? 1.0f : choices[2 * choice + 1];
    sum = fma(routing_weight, parts[choice * op.stride + column], sum);
  }
  result[row * op.stride + column] = sum;
}
