// The online softmax (Milakov and Gimelshein, 2018), in base 2. For each head, a slot holds a whole
// number that no score exceeds (its max), the sum of exp2(score - max), and the values weighted by
// those terms. Two partial results merge by rescaling the one with the lower max. The factor is a
// power of two, so that is exact, needs no exp, and rounds alike in every kernel. Merging into an
// empty slot, or merging an empty part, changes no bit, so it does not matter which kernel merges
// which KV splits.
CONST float kNoScore = -3e38f;
CONST float kLog2E = 1.44269504f;

// A slot's header starts with its max and its total. Its sums follow the header.
FN int slot_words() { return kSlotHeaderWords + strips_of(op.heads.value_size) * kStripSize; }
FN int slot_at(int slot, int head) { return (slot * op.heads.count + head) * slot_words(); }
FN int mask_at() { return table[kStepMasksAt] + op.mask * kMaskWords; }

// Returns exp2(own_max - max_score), or 0 if that is negligible. The sum leaves the exponent of the
// result in the lowest bits.
FN float merge_weight(float own_max, float max_score) {
  precise float gap = own_max - max_score;
  precise float biased = gap + 8388735.0f;
  return gap < -64.0f ? 0.0f : uintBitsToFloat(floatBitsToUint(biased) << 23);
}

FN vec2 merge_weights(float old_max, float new_max) {
  const float max_score = max(old_max, new_max);
  return vec2(merge_weight(old_max, max_score), merge_weight(new_max, max_score));
}

FN float merge(float old_sum, float new_sum, vec2 weights) {
  precise float sum = fma(new_sum, weights.y, old_sum * weights.x);
  return sum;
}
