// Normalizes each head of a row on its own, as in QK-norm. A lane group takes a head.
#include "gpu/kernels/common.glsl"
#include "gpu/kernels/lane_groups.glsl"
READS(0, int, table)
READS(1, float, source)
READS(2, float, gains)
READS(3, float, biases)
WRITES(4, float, result)
TAKES(NormParameters)

CONST int kLaneGroup = 32;

FN void main() {
  const int row = int(GROUP_Y);
  if (row >= table[kStepRows]) return;
  const int head = (int(GROUP_X) * kThreads + thread()) / kLaneGroup;
  const int lane = thread() % kLaneGroup;
  const int size = head < op.heads ? op.size : 0;
  const int start = row * op.stride + head * op.size;

  float mean = 0.0f;
  if (op.is_centred != 0) {
    for (int at = lane; at < size; at += kLaneGroup) mean += source[start + at];
    mean = lane_group_sum(mean, uint(kLaneGroup)) / float(op.size);
  }
  float squares = 0.0f;
  for (int at = lane; at < size; at += kLaneGroup) {
    const float offset = source[start + at] - mean;
    squares = fma(offset, offset, squares);
  }
  const float factor =
      1.0f / sqrt(lane_group_sum(squares, uint(kLaneGroup)) / float(op.size) + op.epsilon);
  for (int at = lane; at < size; at += kLaneGroup) {
    const float scaled = (source[start + at] - mean) * factor * gains[at];
    result[start + at] = op.has_bias != 0 ? scaled + biases[at] : scaled;
  }
  const int padding = op.heads * op.size + lane;
  if (head == 0 && padding < op.stride) result[row * op.stride + padding] = 0.0f;
}
