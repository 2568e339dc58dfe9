// The online softmax (Milakov and Gimelshein, 2018). For each head, a slot holds the max score so
// far, the sum of exp(score - max), and the values weighted by those terms. Two partial results
// merge by rescaling the one with the lower max. Merging into an empty slot, or merging an empty
// part, changes no bit, so it does not matter which kernel merges which KV splits.
CONST float kNoScore = -3e38f;
CONST int kSlotMax = 0;
CONST int kSlotTotal = 1;
CONST int kSlotSums = 2;

FN int slot_at(int slot, int head) { return (slot * op.heads + head) * (kSlotSums + op.head_size); }
FN int mask_at() { return table[kStepMasksAt] + op.mask * kMaskWords; }

FN vec2 merge_weights(float old_max, float new_max) {
  precise float gap = old_max - new_max;
  return vec2(gap >= 0.0f ? 1.0f : bounded_exp(gap), gap <= 0.0f ? 1.0f : bounded_exp(-gap));
}

FN float merge(float old_sum, float new_sum, vec2 weights) {
  precise float sum = fma(old_sum, weights.x, new_sum * weights.y);
  return sum;
}
