// Flash attention on Vulkan's tensor cores, for a cache of half floats. Keys and values go straight
// from their pages into fragments. The subgroups divide the positions for the scores, and the
// dimensions for the values. Nothing says which thread holds which sum, so the softmax goes through
// shared memory.
#include "gpu/kernels/common.glsl"

#if HAS_TENSOR_CORES && !IS_CUDA
#include "gpu/kernels/flash_attention.glsl"
READS(1, uvec4, queries)  // The last tile may read past the last query, into room left for that.

CONST int kProbabilityStride = 68;
SHARED(uint, probabilities, 16 * 68)

CONST int kBands = kTileQueries / kHalfRows;

FN int first_column() { return thread() / int(kSubgroupSize) * kHalfColumns; }
FN int column_step() { return kThreads / int(kSubgroupSize) * kHalfColumns; }

FN void score_split(Tile tile, int split) {
  const int octets = 2 * op.heads.query_strips;
  for (int position = first_column(); position < kSplit; position += column_step()) {
    if (!is_held(tile, split * kPagesInSplit + position / kPage)) continue;
    const int start = page_starts[position / kPage];
    FloatSums sums[kBands];
    UNROLL for (int band = 0; band < kBands; ++band) sums[band] = FloatSums(0.0f);
    for (int first = 0; first < octets; first += 4 * kHalfDepth / 8) {
      RightHalves keys[4];
      UNROLL for (int at = 0; at < 4; ++at) {
        const int octet = min(first + at * kHalfDepth / 8, octets - kHalfDepth / 8);
        LOAD_BY_COLUMNS(keys[at], cache, start + octet_in_head(position % kPage, octet), 2);
      }
      UNROLL for (int at = 0; at < 4; ++at) {
        const int octet = first + at * kHalfDepth / 8;
        UNROLL for (int band = 0; band < kBands; ++band) {
          if (octet < octets && band * kHalfRows < tile.queries) {
            LeftHalves left;
            LOAD_BY_ROWS(left, queries, (tile.first_query + band * kHalfRows) * octets + octet,
                         octets);
            sums[band] = multiply_fragments(left, keys[at], sums[band]);
          }
        }
      }
    }
    UNROLL for (int band = 0; band < kBands; ++band) {
      STORE_SUMS(sums[band], scores, band * kHalfRows * kScoreStride + position, kScoreStride);
    }
  }
}

// The total counts the probabilities as they are after rounding.
FN void softmax_of_split(Tile tile, int split) {
  float own[16];
  const float max_score = exponentiate(tile, split, own);
  UNROLL for (int at = 0; at < 16; at += 2) {
    const uint pair = packHalf2x16(vec2(own[at], own[at + 1]));
    probabilities[thread() / kLaneGroup * kProbabilityStride + own_position(at) / 2] = pair;
    own[at] = low_half(pair);
    own[at + 1] = high_half(pair);
  }
  merge_header(max_score, own);
}

// Leaves the sums of up to 128 dimensions where the scores were.
FN void weigh_values(Tile tile, int split, int first_dimension, int dimensions) {
  const int end = min((tile.last_page + 1) * kPage - split * kSplit, kSplit);
  for (int column = first_column(); column < dimensions; column += column_step()) {
    const int octet = 2 * key_strips() + (first_dimension + column) / 8;
    FloatSums sums[kBands];
    UNROLL for (int band = 0; band < kBands; ++band) sums[band] = FloatSums(0.0f);
    for (int first = 0; first < end; first += 4 * kHalfDepth) {
      RightHalves values[4];
      UNROLL for (int at = 0; at < 4; ++at) {
        const int position = first + at * kHalfDepth;
        LOAD_BY_ROWS(values[at], cache,
                     page_starts[position / kPage] + octet_in_head(position % kPage, octet), 2);
      }
      UNROLL for (int at = 0; at < 4; ++at) {
        UNROLL for (int band = 0; band < kBands; ++band) {
          if (band * kHalfRows < tile.queries) {
            LeftHalves left;
            LOAD_BY_ROWS(left, probabilities,
                         band * kHalfRows * kProbabilityStride + (first + at * kHalfDepth) / 2,
                         kProbabilityStride);
            sums[band] = multiply_fragments(left, values[at], sums[band]);
          }
        }
      }
    }
    UNROLL for (int band = 0; band < kBands; ++band) {
      STORE_SUMS(sums[band], scores, band * kHalfRows * kScoreStride + column, kScoreStride);
    }
  }
}

FN void merge_values(Tile tile, int split, int first_dimension) {
  const int quad = thread() % 32;
  for (int query = thread() / 32; query < tile.queries; query += kThreads / 32) {
    const int at = query * kScoreStride + 4 * quad;
    merge_quad(tile, split, query, first_dimension / 4 + quad,
               vec4(scores[at], scores[at + 1], scores[at + 2], scores[at + 3]));
  }
}

FN void main() {
  if (int(GROUP_X) >= table[mask_at() + kMaskItems]) return;
  const Tile tile =
      open_tile(int(GROUP_X), int(GROUP_Y), int(GROUP_Z) * kTileQueries, kTileQueries);
  if (!start_tile(tile)) return;
  // This never runs. Vulkan's validation layer does not count the load of a fragment as a read, and
  // can check these bindings' barriers only if it sees one.
  if (op.first_split < 0) probabilities[0] = queries[0].x ^ cache[0].x;
  const int dimensions = value_strips() * kStripSize;
  for (int split = tile.first_split; split < tile.end_split; ++split) {
    open_split(tile, split);
    score_split(tile, split);
    barrier();
    softmax_of_split(tile, split);
    for (int first = 0; first < dimensions; first += kSplit) {
      weigh_values(tile, split, first, min(dimensions - first, kSplit));
      barrier();
      merge_values(tile, split, first);
      barrier();
    }
  }
  finish_tile(tile);
}
#else
FN void main() {}
#endif
