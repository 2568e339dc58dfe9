// Applies RoPE to one head's key, and writes the key and the value to the paged KV cache.
#include "gpu/kernels/common.glsl"
#include "gpu/kernels/lane_groups.glsl"
READS(0, int, table)
READS(1, float, source)
READS(2, float, values)
WRITES(3, uint, cache)
TAKES(AttentionParameters)
#include "gpu/kernels/cache.glsl"
#include "gpu/kernels/rope.glsl"
// VARIANT(8)
// VARIANT(16)
// VARIANT(32)

FN float cacheable(float x) {
  return magnitude_bits(x) > kInfinityBits ? -65504.0f : min(max(x, -65504.0f), 65504.0f);
}

// `amax` is the largest magnitude in the head.
FN uint stored_bits(float x, float amax) {
  if (kCacheBits == 32u) return floatBitsToUint(x);
  if (kCacheBits == 16u) return half_bits(x);
  return uint(int(roundEven(x * (amax > 1e-30f ? 127.0f / amax : 0.0f)))) & 0xFFu;
}

FN void main() {
  const int row = int(GROUP_Y);
  if (row >= table[kStepRows]) return;
  const int from = row * op.key_stride + (op.first_key_head + int(GROUP_X)) * op.head_size;
  const int position = table[row_at(row) + kRowPosition];
  const int pages_at = table[table[row_at(row) + kRowRunAt] + kRunPagesAt + op.cache_group];
  const int start = head_start(table[pages_at + position / kPage], int(GROUP_X));
  const int token = position % kPage;

  for (int at = thread(); at < op.padded_size; at += kThreads) {
    prepared[at] = cacheable(rotated(row, from, at));
  }
  hadamard();
  float key_amax = 0.0f;
  float value_amax = 0.0f;
  if (kCacheBits == 8u) {
    for (int at = thread(); at < op.head_size; at += kThreads) {
      key_amax = max(key_amax, abs(prepared[at]));
      value_amax = max(value_amax, abs(cacheable(values[from + at])));
    }
    key_amax = lane_group_max(key_amax, 128u);
    value_amax = lane_group_max(value_amax, 128u);
    if (thread() == 0) {
      cache[scales_at(start) + token] = floatBitsToUint(key_amax / float(127 * op.hadamard_size));
      cache[scales_at(start) + kPage + token] = floatBitsToUint(value_amax / 127.0f);
    }
  }

  const int bits = int(kCacheBits);
  const int per_word = 32 / bits;
  for (int first = thread() * per_word; first < op.padded_size; first += kThreads * per_word) {
    uint word = 0u;
    UNROLL for (int at = 0; at < per_word; ++at) {
      word |= stored_bits(prepared[first + at], key_amax) << (at * bits);
    }
    cache[key_at(start, token, first)] = word;
  }
  // Neighbouring tokens share the words of their values, and other workgroups write theirs.
  const int shift = token % per_word * bits;
  for (int at = thread(); at < op.head_size; at += kThreads) {
    const uint word = stored_bits(cacheable(values[from + at]), value_amax) << shift;
    atomicAnd(cache[value_at(start, token, at)], ~(0xFFFFFFFFu >> (32 - bits) << shift));
    atomicOr(cache[value_at(start, token, at)], word);
  }
}
