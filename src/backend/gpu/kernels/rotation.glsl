// Prepares a query or a key in shared memory. The kernel binds `table`, and the heads as `source`.
// The host works out the sines and cosines: a GPU's are poor at large angles.
SHARED(float, turned, kMaxAttentionHead)

FN float rotated(int row, int start, int dimension) {
  if (dimension >= op.head_size) return 0.0f;
  const float x = source[start + dimension];
  const int pairs = op.rope_pairs;
  if (dimension >= 2 * pairs) return x;
  const int pair = dimension % pairs;
  const int at = table[kStepRotationsAt] + (op.rope * table[kStepRows] + row) * op.rotation_words;
  const float cosine = uintBitsToFloat(uint(table[at + pair]));
  const float sine = uintBitsToFloat(uint(table[at + pairs + pair]));
  const float other = source[start + (dimension < pairs ? pair + pairs : pair)];
  return x * cosine + (dimension < pairs ? -other : other) * sine;
}

// The Hadamard transform of backend/arithmetic.h. All threads see `turned` afterwards.
FN void spread() {
  barrier();
  for (int distance = 1; distance < op.spread_width; distance *= 2) {
    for (int pair = thread(); pair < op.head_size / 2; pair += kThreads) {
      const int low = pair / distance * 2 * distance + pair % distance;
      const float a = turned[low];
      const float b = turned[low + distance];
      turned[low] = a + b;
      turned[low + distance] = a - b;
    }
    barrier();
  }
}
