// The second pass of flash decoding. It merges the slots of one row and head in order, then the
// attention sink, and normalizes the result.
#include "gpu/kernels/common.glsl"
READS(0, int, table)
READS(1, float, slots)
READS(2, float, sinks)
WRITES(3, float, result)
TAKES(AttentionParameters)
#include "gpu/kernels/online_softmax.glsl"

FN void main() {
  const int head = int(GROUP_X);
  const int row = int(GROUP_Y);
  if (row >= table[kStepRows]) return;
  const int record = table[mask_at() + kMaskMergesAt] + row * kMergeWords;
  const int first = table[record + kMergeFirstSlot];
  const int count = table[record + kMergeSlots];
  const int apart = table[record + kMergeSlotStep];

  for (int dimension = thread(); dimension < op.head_size; dimension += kThreads) {
    float max_score = kNoScore;
    float total = 0.0f;
    float sum = 0.0f;
    for (int part = 0; part < count; ++part) {
      const int slot = slot_at(first + part * apart, head);
      const vec2 weights = merge_weights(max_score, slots[slot + kSlotMax]);
      max_score = max(max_score, slots[slot + kSlotMax]);
      total = merge(total, slots[slot + kSlotTotal], weights);
      sum = merge(sum, slots[slot + kSlotSums + dimension], weights);
    }
    if (op.has_sinks != 0) {
      const vec2 weights = merge_weights(max_score, sinks[head]);
      total = merge(total, 1.0f, weights);
      sum = merge(sum, 0.0f, weights);
    }
    result[row * op.query_stride + head * op.head_size + dimension] = sum / total;
  }
  const int padding = op.heads * op.head_size + thread();
  if (head == 0 && padding < op.query_stride) result[row * op.query_stride + padding] = 0.0f;
}
