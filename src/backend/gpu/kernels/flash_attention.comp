// Flash attention over the paged KV cache (Dao et al., "FlashAttention", 2022). The scores never
// reach global memory: the context is cut into KV splits of 128 positions, and each split's softmax
// is merged into a running result (online_softmax.glsl). Pages are found through the block table,
// as in vLLM's paged attention.
//
// A workgroup takes a tile of up to 16 queries that read the same KV head, so under GQA the keys
// and values are loaded once for several heads. For each split, a thread takes one position for the
// scores, a lane group takes one query for the softmax, and a thread takes one dimension for the
// values.
//
// In a small batch each split gets a workgroup of its own, and merge_attention.comp merges their
// results, which is flash decoding. Splits start at fixed positions and are merged in ascending
// order either way, so the batch changes no bit.
#include "gpu/kernels/common.glsl"
#include "gpu/kernels/lane_groups.glsl"
READS(0, int, table)
READS(1, vec4, queries)
READS(2, uvec4, cache)
READS(2, float, cache_scales)
WRITES(3, float, slots)
TAKES(AttentionParameters)
#include "gpu/kernels/cache.glsl"
#include "gpu/kernels/online_softmax.glsl"
// VARIANT(8)
// VARIANT(16)
// VARIANT(32)

CONST int kSplit = 128;
CONST int kLaneGroup = 8;          // This many threads work on each query's softmax.
CONST int kScoreStride = 136;  // The padding puts the lane groups in different banks.

SHARED(float, scores, 16 * 136)  // The probabilities then replace the scores.
SHARED(float, value_scales, 128)
SHARED(int, page_starts, 8)
SHARED(int, query_starts, 16)
SHARED(int, query_slots, 16)
SHARED(int, query_positions, 16)
SHARED(vec2, query_weights, 16)

struct Tile {
  int queries;
  int pages_at;
  int first_page;  // These two bound the pages that any query sees.
  int last_page;
  int last_position;  // The segment's last position.
};

FN int first_visible(int position) { return op.window > 0 ? max(0, position + 1 - op.window) : 0; }
FN int last_visible(Tile tile, int position) {
  return op.is_causal != 0 ? position : tile.last_position;
}

FN Tile open_tile(int item) {
  const int first_row = table[item + kItemFirstRow];
  const int rows = table[item + kItemRows];
  const int position = table[row_at(first_row) + kRowPosition];
  const int run = table[row_at(first_row) + kRowRunAt];
  const int skipped = int(GROUP_Z) * kTileQueries;
  const int heads = min(op.heads_per_key - skipped, kTileQueries);
  Tile tile;
  tile.queries = rows * heads;
  tile.pages_at = table[run + kRunPagesAt + op.cache_group];
  tile.last_position = table[run + kRunLastPosition];
  tile.first_page = first_visible(position) / kPage;
  tile.last_page = last_visible(tile, position + rows - 1) / kPage;
  if (thread() < kTileQueries) {
    const int query = min(thread(), tile.queries - 1);
    const int row = query / heads;
    const int head =
        (op.first_key_head + int(GROUP_Y)) * op.heads_per_key + skipped + query % heads;
    query_starts[thread()] = ((first_row + row) * op.heads + head) * (op.padded_size / 4);
    query_slots[thread()] = slot_at(table[item + kItemFirstSlot] + row, head);
    query_positions[thread()] = position + row;
  }
  barrier();
  return tile;
}

FN vec4 cached_quad(uvec4 words, int quad) {
  vec4 x;
  UNROLL for (int at = 0; at < 4; ++at) {
    const uint word = words[(4 * quad + at) * int(kCacheBits) / 32];
    if (kCacheBits == 32u) x[at] = uintBitsToFloat(word);
    if (kCacheBits == 16u) x[at] = at % 2 == 0 ? low_half(word) : high_half(word);
    if (kCacheBits == 8u) x[at] = float(int(word << (24 - 8 * at)) >> 24);
  }
  return x;
}

// A query's place in the tile depends on the batch, so every place must do the same arithmetic.
FN float add_dot(float start, vec4 a, vec4 b) {
  precise float sum = fma(a.w, b.w, fma(a.z, b.z, fma(a.y, b.y, fma(a.x, b.x, start))));
  return sum;
}

FN void score_split(Tile tile, int split) {
  const int position = split * kSplit + thread();
  const int token = thread() % kPage;
  const bool is_held = position / kPage >= tile.first_page && position / kPage <= tile.last_page;
  int start = 0;
  float scale = 1.0f;
  if (is_held) start = head_start(table[tile.pages_at + position / kPage], int(GROUP_Y));
  if (token == 0) page_starts[thread() / kPage] = start;
  if (kCacheBits == 8u) {
    scale = cache_scales[scales_at(start) + token];
    value_scales[thread()] = cache_scales[scales_at(start) + kPage + token];
  }

  const int vectors = is_held ? op.padded_size / per_vector() : 0;
  const int quads = per_vector() / 4;
  for (int first = 0; first < tile.queries; first += 4) {
    vec4 sums = vec4(0.0f);
    int starts[4];
    UNROLL for (int query = 0; query < 4; ++query) starts[query] = query_starts[first + query];
    for (int at = 0; at < vectors; ++at) {
      const uvec4 words = cache[start + at * kPage + token];
      UNROLL for (int quad = 0; quad < quads; ++quad) {
        const vec4 key = cached_quad(words, quad);
        UNROLL for (int query = 0; query < 4; ++query) {
          sums[query] = add_dot(sums[query], queries[starts[query] + at * quads + quad], key);
        }
      }
    }
    UNROLL for (int query = 0; query < 4; ++query) {
      const int own = query_positions[first + query];
      const bool is_seen = position >= first_visible(own) && position <= last_visible(tile, own);
      precise float score = soft_cap(sums[query] * scale, op.score_cap);
      scores[(first + query) * kScoreStride + thread()] = is_seen ? score : kNoScore;
    }
  }
}

// Turns scores into unnormalized probabilities, and merges their max and their sum into the slots.
FN void softmax_of_split(Tile tile, bool is_first) {
  const int query = thread() / kLaneGroup;
  const int start = query * kScoreStride;
  const int end = query < tile.queries ? kSplit : 0;
  float max_score = kNoScore;
  for (int at = thread() % kLaneGroup; at < end; at += kLaneGroup)
    max_score = max(max_score, scores[start + at]);
  max_score = lane_group_max(max_score, uint(kLaneGroup));
  float total = 0.0f;
  for (int at = thread() % kLaneGroup; at < end; at += kLaneGroup) {
    const float score = scores[start + at];
    const float prob = score <= kNoScore ? 0.0f : bounded_exp(score - max_score);
    total += prob;
    scores[start + at] = kCacheBits == 8u ? prob * value_scales[at] : prob;
  }
  total = lane_group_sum(total, uint(kLaneGroup));
  if (thread() % kLaneGroup != 0 || query >= tile.queries) return;

  const int slot = query_slots[query];
  const float old_max = is_first ? kNoScore : slots[slot + kSlotMax];
  const vec2 weights = merge_weights(old_max, max_score);
  query_weights[query] = weights;
  slots[slot + kSlotMax] = max(old_max, max_score);
  slots[slot + kSlotTotal] = merge(is_first ? 0.0f : slots[slot + kSlotTotal], total, weights);
}

FN vec4 sum_values(Tile tile, int split, int first_query, int dimension) {
  const int per_page = kPage / per_vector();
  const int pages = kSplit / kPage;
  const int end = min(tile.last_page + 1 - split * pages, pages) * per_page;
  vec4 sums = vec4(0.0f);
  for (int at = max(tile.first_page - split * pages, 0) * per_page; at < end; ++at) {
    const int start = page_starts[at / per_page] + side_vectors();
    const uvec4 words = cache[start + at % per_page * op.padded_size + dimension];
    UNROLL for (int quad = 0; quad < per_vector() / 4; ++quad) {
      const vec4 value = cached_quad(words, quad);
      UNROLL for (int query = 0; query < 4; ++query) {
        const int from = (first_query + query) * kScoreStride + at * per_vector() + 4 * quad;
        const vec4 probs = vec4(scores[from], scores[from + 1], scores[from + 2], scores[from + 3]);
        sums[query] = add_dot(sums[query], probs, value);
      }
    }
  }
  return sums;
}

FN void merge_values(Tile tile, int split, bool is_first) {
  for (int dimension = thread(); dimension < op.head_size; dimension += kThreads) {
    for (int first = 0; first < tile.queries; first += 4) {
      const vec4 sums = sum_values(tile, split, first, dimension);
      UNROLL for (int query = 0; query < 4; ++query) {
        if (first + query < tile.queries) {
          const int at = query_slots[first + query] + kSlotSums + dimension;
          slots[at] = merge(is_first ? 0.0f : slots[at], sums[query], query_weights[first + query]);
        }
      }
    }
  }
}

FN void main() {
  if (int(GROUP_X) >= table[mask_at() + kMaskItems]) return;
  const int item = table[mask_at() + kMaskItemsAt] + int(GROUP_X) * kItemWords;
  const int first = table[item + kItemFirstSplit];
  const int end = min(table[item + kItemEndSplit], first + op.first_split + kRoundSplits);
  const Tile tile = open_tile(item);
  for (int split = first + op.first_split; split < end; ++split) {
    score_split(tile, split);
    barrier();
    softmax_of_split(tile, split == first);
    barrier();
    merge_values(tile, split, split == first);
    barrier();
  }
}
