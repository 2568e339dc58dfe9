// All that lies between the QKV matmul and attention: the RMSNorm of heads (QK-norm), RoPE, and the
// store of keys and values in the paged KV cache. A lane group takes one head of a row, whether it
// is a query, a key or a value.
#include "gpu/kernels/common.glsl"
#include "gpu/kernels/lane_groups.glsl"
READS(0, int, table)
READS(1, float, raw_queries)
READS(2, float, keys)
READS(3, float, values)
READS(4, float, query_gains)
READS(5, float, key_gains)
WRITES(6, uint, cache)
WRITES(7, uint, queries)
TAKES(PrepareParameters)
#include "gpu/kernels/cache.glsl"
CONSTANT(1, kLaneGroup)
SIZE_CONSTANT(2, kOwn)  // Each thread takes this many dimensions.
// VARIANT(ANY, 32, 4)
// VARIANT(ANY, 64, 4)
// VARIANT(ANY, 128, 8)

SHARED(float, prepared, kMaxAttentionHead)

PER_THREAD int row;
PER_THREAD int key_head;
PER_THREAD int member;
PER_THREAD int size;

FN int lane() { return int(THREAD % kLaneGroup); }
FN int own_dimension(int at) { return lane() + at * int(kLaneGroup); }
FN int in_shared(int dimension) { return (thread() - lane()) * int(kOwn) + dimension; }

// Threads past the head's end load its last dimension, so that no load needs a branch.
FN int loaded_dimension(int at) { return min(own_dimension(at), size - 1); }

#define LOAD_HEAD(to, from, start) \
  UNROLL for (int at = 0; at < int(kOwn); ++at) to[at] = from[(start) + loaded_dimension(at)]

FN float epsilon() {
  return member == kKeyMember ? op.key_epsilon
                              : (member == kValueMember ? -1.0f : op.query_epsilon);
}

FN bool is_rotated(int dimension) {
  return member != kValueMember && dimension < 2 * op.rope_pairs;
}

// The host computes the cosines and sines, because a GPU's are inaccurate at large angles.
FN int rotation_at() {
  return table[kStepRotationsAt] + (op.rope * table[kStepRows] + row) * op.rotation_words;
}
FN bool is_low(int dimension) {
  return op.is_interleaved != 0 ? (dimension & 1) == 0 : dimension < op.rope_pairs;
}
FN vec2 rotation(int dimension) {
  const int pair = op.is_interleaved != 0 ? dimension >> 1
                                          : (is_low(dimension) ? dimension : dimension - op.rope_pairs);
  const int at = rotation_at() + min(pair, op.rope_pairs - 1);
  return vec2(intBitsToFloat(table[at]), intBitsToFloat(table[at + op.rope_pairs]));
}

FN float within_halves(float x) { return min(max(x, -65504.0f), 65504.0f); }
FN float cacheable(float x) {
  return magnitude_bits(x) > kInfinityBits ? -65504.0f : within_halves(x);
}

// Leaves the head in shared memory. All loads come first, so that they are in flight together.
FN void normalize_and_rotate() {
  float x[kOwn];
  float gains[kOwn];
  vec2 rotations[kOwn];
  UNROLL for (int at = 0; at < int(kOwn); ++at) {
    gains[at] = 1.0f;
    rotations[at] = op.rope_pairs > 0 ? rotation(own_dimension(at)) : vec2(0.0f);
  }
  const float scale = op.scale * intBitsToFloat(table[rotation_at() + op.rotation_words - 1]);
  const int head = op.heads.first_key_head + key_head;
  if (member == kKeyMember) {
    LOAD_HEAD(x, keys, row * op.key_stride + head * size);
    if (epsilon() >= 0.0f) LOAD_HEAD(gains, key_gains, 0);
  } else if (member == kValueMember) {
    LOAD_HEAD(x, values, row * op.value_stride + head * size);
  } else {
    const int query = head * op.heads.per_key + member - kFirstQueryMember;
    LOAD_HEAD(x, raw_queries, row * op.query_stride + query * size);
    if (epsilon() >= 0.0f) LOAD_HEAD(gains, query_gains, 0);
  }
  float squares = 0.0f;
  UNROLL for (int at = 0; at < int(kOwn); ++at) {
    if (own_dimension(at) < size) squares = fma(x[at], x[at], squares);
  }
  squares = lane_group_sum(squares, kLaneGroup);
  const float factor = epsilon() < 0.0f ? 1.0f : 1.0f / sqrt(squares / float(size) + epsilon());
  UNROLL for (int at = 0; at < int(kOwn); ++at) {
    x[at] = x[at] * factor * gains[at];
    prepared[in_shared(own_dimension(at))] = x[at];
  }
  barrier();
  UNROLL for (int at = 0; at < int(kOwn); ++at) {
    const int dimension = own_dimension(at);
    if (is_rotated(dimension)) {
      const int apart = op.is_interleaved != 0 ? 1 : op.rope_pairs;
      const float other = prepared[in_shared(is_low(dimension) ? dimension + apart : dimension - apart)];
      x[at] = x[at] * rotations[at].x + (is_low(dimension) ? -other : other) * rotations[at].y;
    }
  }
  barrier();
  UNROLL for (int at = 0; at < int(kOwn); ++at) {
    const float ready = member >= kFirstQueryMember ? x[at] * scale : cacheable(x[at]);
    prepared[in_shared(own_dimension(at))] = own_dimension(at) < size ? ready : 0.0f;
  }
  barrier();
}

// The Hadamard transform of backend/arithmetic.h.
FN void hadamard() {
  const int pairs = member == kValueMember ? 0 : size / 2;
  for (int distance = 1; distance < op.hadamard_size; distance *= 2) {
    for (int pair = lane(); pair < pairs; pair += int(kLaneGroup)) {
      const int low = in_shared(2 * pair - (pair & (distance - 1)));
      const float a = prepared[low];
      const float b = prepared[low + distance];
      prepared[low] = a + b;
      prepared[low + distance] = a - b;
    }
    barrier();
  }
}

FN float largest_magnitude() {
  float amax = 0.0f;
  UNROLL for (int at = 0; at < int(kOwn); ++at) {
    amax = max(amax, abs(prepared[in_shared(own_dimension(at))]));
  }
  return lane_group_max(amax, kLaneGroup);
}

FN uint stored_half(float x) { return half_bits(is_finite(x) ? within_halves(x) : x); }

// Returns one word of the head as it is stored, in elements of `bits`.
FN uint stored_word(int word, int bits, float amax) {
  const int first = in_shared(bits == 32 ? word : (bits == 16 ? 2 * word : 4 * word));
  if (bits == 32) return floatBitsToUint(prepared[first]);
  if (bits == 16) return stored_half(prepared[first]) | stored_half(prepared[first + 1]) << 16;
  const float reciprocal = amax > 1e-30f ? 127.0f / amax : 0.0f;
  uint quants = 0u;
  UNROLL for (int at = 0; at < 4; ++at) {
    quants |= (uint(int(roundEven(prepared[first + at] * reciprocal))) & 0xFFu) << (8 * at);
  }
  return quants;
}

FN void store_query() {
  const int words = strips_of(size) * op.query_bits / 2;
  const int index = query_index(op.pass, key_head, row, member - kFirstQueryMember);
  const int start = (index * op.heads.query_strips + op.first_query_strip) * (op.query_bits / 2);
  for (int word = lane(); word < words; word += int(kLaneGroup)) {
    queries[start + word] = stored_word(word, op.query_bits, 0.0f);
  }
}

FN void store_in_cache(int start, int token, bool is_last, float amax) {
  const int strip_words = int(kCacheBits) / 2;  // One token has this many in a strip.
  const int shift = kCacheBits == 32u ? 4 : (kCacheBits == 16u ? 3 : 2);  // It divides by that.
  const int first_strip = member == kKeyMember ? 0 : key_strips();
  for (int word = lane(); word < strips_of(size) * strip_words; word += int(kLaneGroup)) {
    const int strip = first_strip + (word >> shift);
    cache[4 * start + (strip * kPage + token) * strip_words + (word & (strip_words - 1))] =
        stored_word(word, int(kCacheBits), amax);
  }
  // The page's last user may have had another layout, whose bytes need not be finite scales. So a
  // segment's last token clears those that follow its own.
  if (kCacheBits == 8u && lane() < (is_last ? kPage - token : 1)) {
    const float scale = amax / float(member == kKeyMember ? 127 * op.hadamard_size : 127);
    cache[4 * scales_start(start) + member * kPage + token + lane()] =
        lane() == 0 ? floatBitsToUint(scale) : 0u;
  }
}

FN void main() {
  if (int(GROUP_Y) >= table[kStepRows]) return;
  row = int(GROUP_Y);
  // Lane groups past the last head repeat it, since all must meet at the barriers.
  const int unit = (int(GROUP_X) * kThreads + thread()) / int(kLaneGroup);
  key_head = min(unit / op.members, op.heads.key_heads - 1);
  member = op.first_member + unit % op.members;
  size = member == kValueMember ? op.heads.value_size
 : (member == kKeyMember ? op.heads.key_size : op.query_size);
  const int position = table[row_at(row) + kRowPosition];
  const int run = table[row_at(row) + kRowRunAt];
  const int page = table[block_table_at(run, 0) + position / kPage];
  const bool is_last = kCacheBits == 8u && position == table[run + kRunLastPosition];

  normalize_and_rotate();
  hadamard();
  const float amax = kCacheBits == 8u ? largest_magnitude() : 0.0f;
  if (unit >= op.heads.key_heads * op.members) return;
  if (member >= kFirstQueryMember) {
    store_query();
  } else {
    store_in_cache(head_start(page, key_head), position % kPage, is_last, amax);
  }
}
