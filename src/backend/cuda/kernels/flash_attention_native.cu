// The algorithm of gpu/kernels/flash_attention.glsl on mma.sync, for a cache of half floats or q8.
//
// A warp takes 16 queries, and keeps their scores, probabilities and sums in registers, as in
// FlashAttention-2. Lane 4 * g + t has a part of the queries g and g + 8. A KV split is one tile of
// the softmax, and its values are summed from zero a panel at a time. Merging those sums then takes
// the place of FlashAttention's rescaling, so batch invariance costs little.
#include "gpu/kernels/common.glsl"
READS(0, int, table)
READS(1, uint, queries)
READS(2, uvec4, cache)
WRITES(3, vec2, slot_pairs)
TAKES(AttentionParameters)
#include "gpu/kernels/cache.glsl"
#include "gpu/kernels/online_softmax.glsl"
#include "gpu/kernels/query_tiles.glsl"

#include "cuda/kernels/kv_panels.cuh"

// A warp holds the queries and the sums of heads of up to this many panels while it takes splits in
// turn. With 0 it holds neither, and merges each split into its slots. That serves any head size,
// and leaves room for more blocks on a core, which decoding needs.
SIZE_CONSTANT(1, kPanels)
// VARIANT(16, 0)
// VARIANT(16, 1)
// VARIANT(16, 2)
// VARIANT(8, 0)
// VARIANT(8, 1)
// VARIANT(8, 2)

CONST int kBlockThreads = kThreads;
CONST int kBlocksPerCore = kPanels == 0 ? kDecodeBlocksPerCore : 2;
CONST bool kHoldsQueries = kPanels > 0 && !kIsQ8;  // Unpacking q8 takes their registers.
CONST int kFragments = kSplit / 8;

struct Query {
  int words_at;  // It is an index into `queries`.
  int slot_at;   // It is an index into `slot_pairs`, or -1 for a spare place in the tile.
  int first_seen;
  int last_seen;
  vec2 header;   // The max and the total so far.
  vec2 weights;  // These merge the current split.
  float unscale;
};

// Each strip has four pairs of sums, [query][pair].
using PanelSums = vec2[kPanelStrips][2][2];
using PanelFragments = float[kPanelStrips][2][4];
using PanelQueries = uint[kPanelStrips][4];

Query own[2];
PanelQueries held_queries[kHoldsQueries ? kPanels : 1];
PanelSums held_sums[kPanels > 0 ? kPanels : 1];
float scores[kFragments][4];
uint probabilities[kPagesInSplit][4];

// A lane gets four neighbouring dimensions of a q8 key, and so takes the same of the queries.
FN void load_queries(PanelQueries& operands, int panel) {
  UNROLL for (int strip = 0; strip < kPanelStrips; ++strip) {
    const int index = panel * kPanelStrips + strip;
    UNROLL for (int at = 0; at < 4; ++at) {
      const int word = kIsQ8 ? lane() % 4 * 2 + at / 2 : lane() % 4 + at / 2 * 4;
      operands[strip][at] =
          index < op.heads.query_strips ? queries.start[own[at % 2].words_at + word + 8 * index] : 0u;
    }
  }
}

FN void add_scores(const PanelQueries& left, const uvec4* panel) {
  UNROLL for (int strip = 0; strip < kPanelStrips; strip += 2) {
    UNROLL for (int page = 0; page < kPagesInSplit; ++page) {
      uint keys[2][2][2];
      load_strips<true>(keys, panel, page, strip);
      UNROLL for (int at = 0; at < 4; ++at) {
        multiply_halves(left[strip + at / 2], keys[at / 2][at % 2], scores[2 * page + at % 2]);
      }
    }
  }
}

// Calls `change` with each score, its query and its fragment, and which of that one's pair it is.
template <class Change>
FN void for_scores(Change change) {
  UNROLL for (int at = 0; at < 4 * kFragments; ++at) {
    change(scores[at / 4][at % 4], at / 2 % 2, at / 4, at % 2);
  }
}

FN float max_of_lanes(float x) {
  x = max(x, subgroup_xor(x, 1u));
  return max(x, subgroup_xor(x, 2u));
}

FN void cap_and_mask_scores(int split) {
  if (op.score_cap != 0.0f) {
    const float slope = 2.88539008f / op.score_cap;  // tanh(x) is 1 - 2 / (1 + exp2(x * 2 / ln 2)).
    for_scores([&](float& score, int, int, int) {
      score = op.score_cap - __fdividef(2.0f * op.score_cap, 1.0f + fast_exp2(score * slope));
    });
  }
  const int first = split * kSplit;
  if (first < own[1].first_seen || first + kSplit - 1 > own[0].last_seen) {
    for_scores([&](float& score, int query, int fragment, int side) {
      const int offset = first + lane() % 4 * 2 - own[query].first_seen + 8 * fragment + side;
      if (uint(offset) >= uint(own[query].last_seen + 1 - own[query].first_seen))
        score = -uintBitsToFloat(kInfinityBits);
    });
  }
}

// Multiplies probabilities by the scales of their values, and returns their totals from before. A
// power of two then brings each query's largest near 1, where half floats are precise.
FN vec2 scale_probabilities(const uvec4* panel) {
  vec2 totals(0.0f);
  vec2 factors(1e-30f);
  for_scores([&](float& probability, int query, int fragment, int side) {
    totals[query] += probability;
    probability *= load_scales(panel, fragment, kValueMember)[side];
    factors[query] = max(factors[query], probability);
  });
  UNROLL for (int query = 0; query < 2; ++query) {
    const uint exponent = floatBitsToUint(max_of_lanes(factors[query])) & kInfinityBits;
    own[query].unscale = uintBitsToFloat(exponent);
    factors[query] = uintBitsToFloat(0x7F000000u - exponent);
  }
  for_scores([&](float& probability, int query, int, int) { probability *= factors[query]; });
  totals += subgroup_xor(totals, 1u);
  return totals + subgroup_xor(totals, 2u);
}

FN void softmax_of_split(int split, const uvec4* panel) {
  if constexpr (kIsQ8) {
    for_scores([&](float& score, int, int fragment, int side) {
      score *= load_scales(panel, fragment, kKeyMember)[side];
    });
  }
  cap_and_mask_scores(split);
  vec2 maxima(kNoScore);
  for_scores([&](float& score, int query, int, int) { maxima[query] = max(maxima[query], score); });
  maxima = vec2(ceil(max_of_lanes(maxima.x)), ceil(max_of_lanes(maxima.y)));
  for_scores([&](float& score, int query, int, int) { score = fast_exp2(score - maxima[query]); });
  vec2 totals;
  if constexpr (kIsQ8) totals = scale_probabilities(panel);

  // Two fragments of scores are a left operand. Times ones, it gives the total after rounding.
  float sums[4] = {};
  UNROLL for (int page = 0; page < kPagesInSplit; ++page) {
    UNROLL for (int at = 0; at < 4; ++at) {
      const float* const pair = &scores[2 * page + at / 2][at % 2 * 2];
      probabilities[page][at] = pack_halves(pair[0], pair[1]);
    }
    const uint ones[2] = {0x3C003C00u, 0x3C003C00u};
    if constexpr (!kIsQ8) multiply_halves(probabilities[page], ones, sums);
  }
  if constexpr (!kIsQ8) totals = vec2(sums[0], sums[2]);
  UNROLL for (int at = 0; at < 2; ++at) {
    Query& query = own[at];
    query.weights = merge_weights(query.header.x, maxima[at]);
    query.header =
        vec2(max(query.header.x, maxima[at]), merge(query.header.y, totals[at], query.weights));
  }
}

// Calls `change` with each pair of sums, its query, its strip, and which of that one's pairs it is.
template <class Change>
FN void for_sums(PanelSums& sums, Change change) {
  UNROLL for (int at = 0; at < 4 * kPanelStrips; ++at) {
    change(sums[at / 4][at / 2 % 2][at % 2], at / 2 % 2, at / 4, at % 2);
  }
}

FN void weigh_values(PanelFragments& sums, const uvec4* panel) {
  UNROLL for (int page = 0; page < kPagesInSplit; ++page) {
    UNROLL for (int strip = 0; strip < kPanelStrips; strip += 2) {
      uint values[2][2][2];
      load_strips<false>(values, panel, page, strip);
      UNROLL for (int at = 0; at < 4; ++at) {
        multiply_halves(probabilities[page], values[at / 2][at % 2], sums[strip + at / 2][at % 2]);
      }
    }
  }
}

// This is merge(), but that the old sums seldom need rescaling, since the max is a whole number.
FN void merge_values(PanelSums& merged, const PanelFragments& sums) {
  if (own[0].weights.x != 1.0f || own[1].weights.x != 1.0f) {
    for_sums(merged, [&](vec2& pair, int query, int, int) { pair *= own[query].weights.x; });
  }
  for_sums(merged, [&](vec2& pair, int query, int strip, int index) {
    const auto& from = sums[strip];
    const vec2 part =
        kIsQ8 ? vec2(from[0][2 * query + index], from[1][2 * query + index]) * own[query].unscale
              : vec2(from[index][2 * query], from[index][2 * query + 1]);
    pair = fma(part, own[query].weights.y, pair);
  });
}

// Calls `move` with each pair of sums that has a place in a slot, and that place.
template <class Move>
FN void for_slots(PanelSums& sums, int panel, Move move) {
  for_sums(sums, [&](vec2& pair, int query, int strip, int index) {
    const int in_head = panel * kPanelStrips + strip;
    const int in_strip = kIsQ8 ? lane() % 4 * 2 + index : lane() % 4 + 4 * index;
    if (own[query].slot_at >= 0 && in_head < value_strips()) {
      move(pair, slot_pairs[own[query].slot_at + kSlotHeaderWords / 2 + 8 * in_head + in_strip]);
    }
  });
}

FN void store_sums(PanelSums& sums, int panel) {
  for_slots(sums, panel, [](vec2& pair, vec2& place) { place = pair; });
}

FN void load_sums(PanelSums& sums, int panel, bool is_empty) {
  for_sums(sums, [](vec2& pair, int, int, int) { pair = vec2(0.0f); });
  if (!is_empty) for_slots(sums, panel, [](vec2& pair, vec2& place) { pair = place; });
}

FN void start_queries(const Tile& tile, int first) {
  const bool resumes = op.first_split > 0;
  UNROLL for (int at = 0; at < 2; ++at) {
    const int index = first + lane() / 4 + 8 * at;
    Query& query = own[at];
    query.words_at = (tile.first_query + min(index, tile.queries - 1)) * op.heads.query_strips * 8;
    query.slot_at = index < tile.queries ? slot_of(tile, index) / 2 : -1;
    query.first_seen = first_visible(tile, index);
    query.last_seen = last_visible(tile, index);
    query.header = resumes && query.slot_at >= 0 ? slot_pairs[query.slot_at] : vec2(kNoScore, 0.0f);
  }
  UNROLL for (int panel = 0; panel < int(kPanels); ++panel) {
    if constexpr (kHoldsQueries) load_queries(held_queries[panel], panel);
    load_sums(held_sums[panel], panel, !resumes);
  }
}

// A warp with no queries only helps to load.
FN void attend_to_split(const Tile& tile, int split, bool has_queries) {
  for_scores([](float& score, int, int, int) { score = 0.0f; });
  const uvec4* keys = nullptr;
  if constexpr (kHoldsQueries) {
    UNROLL for (int panel = 0; panel < int(kPanels); ++panel) {
      keys = next_panel(tile);
      if (has_queries) add_scores(held_queries[panel], keys);
    }
  } else {
    for (int panel = 0; panel < key_panels; ++panel) {
      load_queries(held_queries[0], panel);
      keys = next_panel(tile);
      if (has_queries) add_scores(held_queries[0], keys);
    }
  }
  if (has_queries) {
    softmax_of_split(split, keys);
  } else {
    // Otherwise the compiler would keep the last split's in registers all along.
    UNROLL for (int at = 0; at < 4 * kPagesInSplit; ++at) probabilities[at / 4][at % 4] = 0u;
  }

  UNROLL for (int panel = 0; panel < int(kPanels); ++panel) {
    const uvec4* const values = next_panel(tile);
    if (!has_queries) continue;
    PanelFragments sums = {};
    weigh_values(sums, values);
    merge_values(held_sums[panel], sums);
  }
  for (int panel = kPanels; panel < value_panels; ++panel) {
    const uvec4* const values = next_panel(tile);
    if (!has_queries) continue;
    PanelFragments sums = {};
    weigh_values(sums, values);
    PanelSums merged;
    load_sums(merged, panel, op.first_split == 0 && split == tile.first_split);
    merge_values(merged, sums);
    store_sums(merged, panel);
  }
}

FN void attend(const Tile& tile) {
  const auto panels_of = [](int strips) { return (strips + kPanelStrips - 1) / kPanelStrips; };
  key_panels = kPanels > 0 ? kPanels : panels_of(op.heads.query_strips);
  value_panels = kPanels > 0 ? kPanels : panels_of(value_strips());
  start_panels(tile);

  // In decoding only one warp has queries. Blocks choose it apart, to use all of a core's quarters.
  const int first = int((THREAD / 32u + (GROUP_X * 0x9E3779B9u >> 30)) % 4u) * 16;
  start_queries(tile, first);
  for (int split = tile.first_split; split < tile.end_split; ++split) {
    attend_to_split(tile, split, first < tile.queries);
  }

  UNROLL for (int panel = 0; panel < int(kPanels); ++panel) store_sums(held_sums[panel], panel);
  UNROLL for (int at = 0; at < 2; ++at) {
    if (own[at].slot_at >= 0 && lane() % 4 == 0) slot_pairs[own[at].slot_at] = own[at].header;
  }
}

// Neighbouring blocks take the KV heads of one item, which are neighbours in its pages.
FN void main() {
  const int items = table[mask_at() + kMaskItems];
  for (int item = int(GROUP_Y); item < items; item += int(gridDim.y)) {
    const Tile tile =
        open_tile(item, int(GROUP_X), int(GROUP_Z) * kNativeTileQueries, kNativeTileQueries);
    if (has_work(tile)) attend(tile);
    if (kPanels > 0) break;  // These variants have a block for each item.
    barrier();
  }
}
