// The second pass of flash decoding. A thread takes one column of a row. It merges the slots in
// order, then the attention sink, and normalizes the result. It can also quantize that for the
// matmul that follows.
#include "gpu/kernels/common.glsl"
#include "gpu/kernels/lane_groups.glsl"
READS(0, int, table)
READS(1, float, slots)
READS(1, vec2, slot_headers)
READS(2, float, sinks)
WRITES(3, float, result)
WRITES(4, uint, quants)
TAKES(MergeParameters)
#include "gpu/kernels/online_softmax.glsl"
#include "gpu/kernels/quantized_rows.glsl"
SHARED(float, columns, 128)

CONST int kInFlight = 16;  // Only the additions are in order. This many slots are loaded at once.

PER_THREAD float max_score;
PER_THREAD float total;
PER_THREAD float sum;

FN void add_weighted(float part_total, float part, vec2 weights) {
  total = merge(total, part_total, weights);
  sum = merge(sum, part, weights);
}

FN void add_part(vec2 header, float part) {
  add_weighted(header.y, part, merge_weights(max_score, header.x));
  max_score = max(max_score, header.x);
}

FN float attended(int row, int head, int dimension) {
  const int record = table[mask_at() + kMaskMergesAt] + row * kMergeWords;
  const int start = slot_at(table[record + kMergeFirstSlot], head);
  const int count = table[record + kMergeSlots];
  const int apart = slot_at(table[record + kMergeSlotStep], 0);
  const vec2 first_header = slot_headers[start / 2];
  max_score = first_header.x;
  total = first_header.y;
  sum = slots[start + kSlotHeaderWords + dimension];
  for (int first = 1; first < count; first += kInFlight) {
    vec2 headers[kInFlight];
    float parts[kInFlight];
    UNROLL for (int at = 0; at < kInFlight; ++at) {
      const uint slot = uint(start + min(first + at, count - 1) * apart);
      headers[at] = slot_headers[slot / 2u];
      parts[at] = slots[slot + uint(kSlotHeaderWords + dimension)];
    }
    float highest = kNoScore;
    UNROLL for (int at = 0; at < kInFlight; ++at) {
      if (first + at >= count) headers[at].x = kNoScore;  // That gives it a weight of 0.
      highest = max(highest, headers[at].x);
    }
    // A max that is a whole number seldom rises. Then the weights do not depend on one another.
    if (highest <= max_score) {
      UNROLL for (int at = 0; at < kInFlight; ++at) {
        add_weighted(headers[at].y, parts[at], vec2(1.0f, merge_weight(headers[at].x, max_score)));
      }
    } else {
      UNROLL for (int at = 0; at < kInFlight; ++at) add_part(headers[at], parts[at]);
    }
  }
  if (op.has_sinks != 0) {
    precise float score = sinks[head] * kLog2E;
    add_part(vec2(ceil(score), exp2(score - ceil(score))), 0.0f);
  }
  // Whether a sum that is zero has a sign depends on who merged it.
  return sum == 0.0f && total > 0.0f ? 0.0f : sum / total;
}

FN void main() {
  const int row = int(GROUP_Y);
  if (row >= table[kStepRows]) return;
  const int column = int(GROUP_X) * kThreads + thread();
  const int head = column / op.heads.value_size;
  float x = 0.0f;
  if (head < op.heads.count) x = attended(row, head, column % op.heads.value_size);
  if (column < op.stride) result[row * op.stride + column] = x;
  if (op.quant_pitch == 0) return;

  columns[thread()] = x;
  barrier();
  const int at = 4 * thread() % kThreads;
  const int first = int(GROUP_X) * kThreads + at;
  const bool is_real = 4 * thread() < kThreads && first < op.stride;
  store_quantized(quad_place(is_real, row, first / 4, op.stride / kBlock, op.quant_pitch),
                  vec4(columns[at], columns[at + 1], columns[at + 2], columns[at + 3]));
}
