// Flash attention in floats, for every device and kind of cache. For the scores, a thread takes one
// position. For the values, a lane group takes an octet of dimensions and divides the positions.
#include "gpu/kernels/common.glsl"
#include "gpu/kernels/flash_attention.glsl"
READS(1, vec4, queries)
READS(2, uvec2, cache_pairs)
// VARIANT(8, 0)
// VARIANT(16, 0)
// VARIANT(32, 0)
// VARIANT(ANY, ANY)

CONST int kInFlight = 4;  // A thread loads this many octets before it uses the first.

struct Octet {
  uvec4 low;
  uvec4 high;
};

FN Octet load_octet(int start, int token, int octet) {
  const int at = octet_in_head(token, octet);
  Octet words;
  words.low = uvec4(0u);
  words.high = uvec4(0u);
  if (kCacheBits == 8u) words.low = uvec4(cache_pairs[2 * start + at], uvec2(0u));
  if (kCacheBits == 16u) words.low = cache[start + at];
  if (kCacheBits == 32u) {
    words.low = cache[start + 2 * at];
    words.high = cache[start + 2 * at + 1];
  }
  return words;
}

FN float element_of(Octet words, int at) {
  if (kCacheBits == 8u) return float(int(words.low[at / 4] << (24 - at % 4 * 8)) >> 24);
  if (kCacheBits == 16u)
    return at % 2 == 0 ? low_half(words.low[at / 2]) : high_half(words.low[at / 2]);
  return uintBitsToFloat(at < 4 ? words.low[at % 4] : words.high[at % 4]);
}

// A query's place in the tile depends on the batch, so every place must do the same arithmetic.
FN float add_product(float sum, float a, float b) {
  precise float result = fma(a, b, sum);
  return result;
}

FN vec4 dot_four_queries(Tile tile, int first_query, int first_octet, int end_octet) {
  const int start = page_starts[thread() / kPage];
  const int octets = 2 * op.heads.query_strips;
  vec4 sums = vec4(0.0f);
  for (int first = first_octet; first < end_octet; first += kInFlight) {
    Octet keys[kInFlight];
    UNROLL for (int at = 0; at < kInFlight; ++at) {
      keys[at] = load_octet(start, thread() % kPage, min(first + at, end_octet - 1));
    }
    UNROLL for (int quad = 0; quad < 2 * kInFlight; ++quad) {
      if (quad < kInFlight || first + 2 < end_octet) {
        UNROLL for (int query = 0; query < 4; ++query) {
          const int index = tile.first_query + min(first_query + query, tile.queries - 1);
          const vec4 x = queries[2 * (index * octets + first) + quad];
          UNROLL for (int at = 0; at < 4; ++at) {
            sums[query] =
                add_product(sums[query], x[at], element_of(keys[quad / 2], quad % 2 * 4 + at));
          }
        }
      }
    }
  }
  return sums;
}

FN void score_four_queries(Tile tile, int first_query) {
  const bool has_two_scales = (kRareCases & kScoresQuantizedValues) != 0u;
  const int octets = 2 * (has_two_scales ? key_strips() : op.heads.query_strips);
  vec4 sums = dot_four_queries(tile, first_query, 0, octets);
  if (has_two_scales) {
    const vec4 of_values = dot_four_queries(tile, first_query, octets, 2 * op.heads.query_strips);
    UNROLL for (int query = 0; query < 4; ++query) {
      precise float of_keys = sums[query] * key_scales[thread()];
      sums[query] = add_product(of_keys, of_values[query], value_scales[thread()]);
    }
  }
  UNROLL for (int query = 0; query < 4; ++query) {
    scores[(first_query + query) * kScoreStride + thread()] = sums[query];
  }
}

// The probabilities replace the scores.
FN void softmax_of_split(Tile tile, int split) {
  float own[16];
  const float max_score = exponentiate(tile, split, own);
  UNROLL for (int at = 0; at < 16; ++at) {
    scores[thread() / kLaneGroup * kScoreStride + own_position(at)] =
        kCacheBits == 8u ? own[at] * value_scales[own_position(at)] : own[at];
  }
  merge_header(max_score, own);
}

// Adds up the lanes' sums. Each step halves what a lane keeps, so lane n ends with quad n.
FN vec4 reduce_and_scatter(INOUT_ARRAY(float, sums, 32)) {
  UNROLL for (int level = 0; level < 3; ++level) {
    const int distance = 4 >> level;
    const bool is_upper = (thread() & distance) != 0;
    UNROLL for (int at = 0; at < 16; ++at) {
      if (at < 4 * distance) {
        const float lower = sums[at];
        const float upper = sums[at + 4 * distance];
        const uint other = from_partner(floatBitsToUint(is_upper ? lower : upper), uint(distance));
        precise float sum = (is_upper ? upper : lower) + uintBitsToFloat(other);
        sums[at] = sum;
      }
    }
  }
  return vec4(sums[0], sums[1], sums[2], sums[3]);
}

FN void weigh_values(Tile tile, int split, int first_query, int octet) {
  const int lane = thread() % kLaneGroup;
  const int first_page = max(tile.first_page - split * kPagesInSplit, 0) / 2 * 2;
  const int end_page = octet < 2 * value_strips()
                           ? min(tile.last_page + 1 - split * kPagesInSplit, kPagesInSplit)
                           : 0;
  float sums[32];
  UNROLL for (int at = 0; at < 32; ++at) sums[at] = 0.0f;
  for (int page = first_page; page < end_page; page += 2) {
    Octet values[kInFlight];
    UNROLL for (int at = 0; at < kInFlight; ++at) {
      values[at] = load_octet(page_starts[page + at / 2], at % 2 * kLaneGroup + lane,
                              2 * key_strips() + octet);
    }
    UNROLL for (int at = 0; at < kInFlight; ++at) {
      UNROLL for (int query = 0; query < 4; ++query) {
        const float probability =
            scores[(first_query + query) * kScoreStride + page * kPage + at * kLaneGroup + lane];
        UNROLL for (int own = 0; own < 8; ++own) {
          sums[8 * query + own] =
              add_product(sums[8 * query + own], probability, element_of(values[at], own));
        }
      }
    }
  }
  merge_quad(tile, split, first_query + lane / 2, 2 * octet + lane % 2, reduce_and_scatter(sums));
}

FN void main() {
  if (int(GROUP_X) >= table[mask_at() + kMaskItems]) return;
  const Tile tile =
      open_tile(int(GROUP_X), int(GROUP_Y), int(GROUP_Z) * kTileQueries, kTileQueries);
  if (!start_tile(tile)) return;
  for (int split = tile.first_split; split < tile.end_split; ++split) {
    open_split(tile, split);
    for (int query = 0; query < tile.queries; query += 4) score_four_queries(tile, query);
    barrier();
    softmax_of_split(tile, split);
    for (int first = 0; first < 2 * value_strips(); first += kThreads / kLaneGroup) {
      for (int query = 0; query < tile.queries; query += 4) {
        weigh_values(tile, split, query, first + thread() / kLaneGroup);
      }
    }
    barrier();
  }
  finish_tile(tile);
}
