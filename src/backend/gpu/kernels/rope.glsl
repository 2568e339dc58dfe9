// Applies RoPE to a query or a key in shared memory. The kernel binds `table`, and the heads as
// `source`. The host computes the sines and cosines, because a GPU's are inaccurate at large
// angles.
SHARED(float, prepared, kMaxAttentionHead)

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

// The Hadamard transform of backend/arithmetic.h. All threads see `prepared` afterwards.
FN void hadamard() {
  barrier();
  for (int distance = 1; distance < op.hadamard_size; distance *= 2) {
    for (int pair = thread(); pair < op.head_size / 2; pair += kThreads) {
      const int low = pair / distance * 2 * distance + pair % distance;
      const float a = prepared[low];
      const float b = prepared[low + distance];
      prepared[low] = a + b;
      prepared[low + distance] = a - b;
    }
    barrier();
  }
}
