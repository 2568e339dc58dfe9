// Flash attention over the paged KV cache (Dao et al., "FlashAttention", 2022). The scores never
// reach global memory: the context is cut into KV splits of 128 positions, and each split's softmax
// is merged into a running result (online_softmax.glsl). Pages are found through the block table,
// as in vLLM's paged attention.
//
// In a small batch each split gets a workgroup of its own, and merge_attention.comp merges their
// results, which is flash decoding. Splits start at fixed positions and are merged in ascending
// order either way, so the batch changes no bit.
//
// This is all but the two products, which the kernel that includes it adds.
#include "gpu/kernels/lane_groups.glsl"
READS(0, int, table)
READS(2, uvec4, cache)
READS(2, float, cache_scales)
READS(3, float, bias_table)
WRITES(4, vec2, slot_headers)
WRITES(4, vec4, slot_quads)
TAKES(AttentionParameters)
#include "gpu/kernels/cache.glsl"
#include "gpu/kernels/online_softmax.glsl"
#include "gpu/kernels/query_tiles.glsl"
CONSTANT(1, kRareCases)

CONST int kLaneGroup = 8;      // This many threads work on each query's softmax.
CONST int kScoreStride = 136;  // The padding puts the lane groups in different banks.

SHARED(float, scores, 16 * 136)
SHARED(float, key_scales, 128)
SHARED(float, value_scales, 128)
SHARED(int, page_starts, 8)
SHARED(int, query_slots, 16)
SHARED(vec2, query_weights, 16)

// All threads of a lane group hold these for their query.
PER_THREAD int first_seen;
PER_THREAD int last_seen;
PER_THREAD vec2 header;

// Returns false if this workgroup has nothing to do.
FN bool start_tile(Tile tile) {
  if (!has_work(tile)) return false;
  const int query = thread() / kLaneGroup;
  const int slot = slot_of(tile, query);
  first_seen = first_visible(tile, query);
  last_seen = last_visible(tile, query);
  header = vec2(kNoScore, 0.0f);
  if (op.first_split > 0) header = slot_headers[slot / 2];
  if (thread() % kLaneGroup == 0) query_slots[query] = slot;
  return true;
}

FN void finish_tile(Tile tile) {
  const int query = thread() / kLaneGroup;
  if (thread() % kLaneGroup == 0 && query < tile.queries)
    slot_headers[query_slots[query] / 2] = header;
}

// A page that no query sees gives way to one that is there. Its probabilities will be zeros.
FN void open_split(Tile tile, int split) {
  const int page =
      min(max(split * kPagesInSplit + thread() / kPage, tile.first_page), tile.last_page);
  const int start = head_start(table[tile.pages_at + page], tile.key_head);
  const int token = thread() % kPage;
  if (token == 0) page_starts[thread() / kPage] = start;
  if (kCacheBits == 8u) {
    key_scales[thread()] = cache_scales[4 * scales_start(start) + token];
    value_scales[thread()] = cache_scales[4 * scales_start(start) + kPage + token];
  }
  barrier();
}

// A thread has two neighbouring positions in each page of the split.
FN int own_position(int at) { return at / 2 * kPage + thread() % kLaneGroup * 2 + at % 2; }

FN float position_bias(int head, int offset) {
  const int at = table[kStepBiasesAt] + op.bias_at;
  if (op.bias_table_heads == 0) return -intBitsToFloat(table[at + head]) * float(max(offset, -offset));
  const int bucket = table[at + op.bias_reach + min(max(offset, -op.bias_reach), op.bias_reach)];
  return bias_table[bucket * op.bias_table_heads + head];
}

// Turns the thread's share of the scores into unnormalized probabilities, and returns their max.
FN float exponentiate(Tile tile, int split, INOUT_ARRAY(float, own, 16)) {
  const int query = thread() / kLaneGroup;
  UNROLL for (int at = 0; at < 16; ++at) {
    precise float score = scores[query * kScoreStride + own_position(at)];
    if (kCacheBits == 8u && (kRareCases & kScoresQuantizedValues) == 0u) score *= key_scales[own_position(at)];
    own[at] = score;
  }
  if (op.score_cap != 0.0f) {
    UNROLL for (int at = 0; at < 16; ++at) own[at] = soft_cap(own[at], op.score_cap);
  }
  if ((kRareCases & kAddsBias) != 0u) {
    const int head = op.bias_first_head + head_of(tile, query);
    const int offset = split * kSplit - visible_word(tile, query, kVisibleFrom);
    UNROLL for (int at = 0; at < 16; ++at) {
      precise float bias = position_bias(head, offset + own_position(at));
      precise float biased = fma(bias, kLog2E, own[at]);
      own[at] = biased;
    }
  }
  float max_score = kNoScore;
  UNROLL for (int at = 0; at < 16; ++at) {
    const int position = split * kSplit + own_position(at);
    if (query >= tile.queries || position < first_seen || position > last_seen) own[at] = kNoScore;
    max_score = max(max_score, own[at]);
  }
  max_score = ceil(lane_group_max(max_score, uint(kLaneGroup)));
  UNROLL for (int at = 0; at < 16; ++at) {
    precise float gap = own[at] - max_score;
    own[at] = own[at] <= kNoScore || gap < -64.0f ? 0.0f : exp2(gap);
  }
  return max_score;
}

FN void merge_header(float max_score, INOUT_ARRAY(float, own, 16)) {
  precise float total = 0.0f;
  UNROLL for (int at = 0; at < 16; ++at) total += own[at];
  const vec2 weights = merge_weights(header.x, max_score);
  header = vec2(max(header.x, max_score),
                merge(header.y, lane_group_sum(total, uint(kLaneGroup)), weights));
  if (thread() % kLaneGroup == 0) query_weights[thread() / kLaneGroup] = weights;
  barrier();
}

// The same thread must merge this quad of every split.
FN void merge_quad(Tile tile, int split, int query, int quad, vec4 sums) {
  if (query >= tile.queries || quad >= 4 * value_strips()) return;
  const int to = (query_slots[query] + kSlotHeaderWords) / 4 + quad;
  vec4 merged = vec4(0.0f);
  if (op.first_split > 0 || split > tile.first_split) merged = slot_quads[to];
  UNROLL for (int at = 0; at < 4; ++at) {
    merged[at] = merge(merged[at], sums[at], query_weights[query]);
  }
  slot_quads[to] = merged;
}
