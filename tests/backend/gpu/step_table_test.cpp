// How flash decoding's KV splits are dealt out to attention items. No kernel runs.
#include "backend/gpu/step_table.h"

#include <gmock/gmock.h>

#include <utility>

#include "base/units.h"
#include "program/builder.h"
#include "program/compile.h"

namespace plait::backend::gpu {
namespace {

struct Decode {
  int position;
  int rows = 1;
};

// The attention of one layer of Llama 3 8B.
program::Program llama_3_attention() {
  program::Builder model;
  const program::ValueId key = model.embed_tokens({"keys"}, 32, 1024);
  const program::ValueId query = model.embed_tokens({"queries"}, 32, 4096);
  model.output("out", model.attention(query, key, key, {32, 8, 128, 0.1F}));
  return program::compile(std::move(model).finish());
}

// Returns the max splits that one item takes in turn. It also checks that each row's slots, in the
// order of their merging, cover its context once, and that only the first holds several splits.
int longest_item(int context, const std::vector<Decode>& decodes,
                 std::int64_t max_buffer_bytes = 2 * kGiB, int tile_queries = kTileQueries) {
  const program::Program program = llama_3_attention();
  const ExecutorPlan plan(program,
                          {.step_tokens = 512,
                           .picked_rows = 32,
                           .pages = 16,
                           .context_tokens = context,
                           .segments = 32},
                          max_buffer_bytes, INT64_MAX, tile_queries);
  const std::vector<std::vector<PageId>> pages = {std::vector<PageId>(context / kPageTokens + 1)};
  Batch batch;
  for (const Decode& each : decodes) {
    batch.segments.push_back({each.position, each.rows, pages});
    batch.tokens.resize(batch.tokens.size() + each.rows);
  }
  std::vector<int> table(plan.body.table_bytes / kWordBytes);
  ShapeClass shape;
  StepTableWriter(program, plan).write_chunk(batch, 0, table, shape);

  const int* mask = &table[table[kStepMasksAt]];
  EXPECT_LE(mask[kMaskItems], std::min({shape.items, plan.body.attention_slots, kMaxGroups}));
  std::vector<const int*> owners(plan.body.attention_slots);
  int longest = 0;
  for (int index = 0; index < mask[kMaskItems]; ++index) {
    const int* item = &table[mask[kMaskItemsAt] + index * kItemWords];
    longest = std::max(longest, item[kItemEndSplit] - item[kItemFirstSplit]);
    for (int row = 0; row < item[kItemRows]; ++row) {
      EXPECT_EQ(std::exchange(owners.at(item[kItemFirstSlot] + row), item), nullptr);
    }
  }
  EXPECT_LE(longest, shape.rounds * kRoundSplits);
  EXPECT_EQ(shape.has_long_items, longest > 1);
  for (int row = 0; row < std::ssize(batch.tokens); ++row) {
    const int* merge = &table[mask[kMaskMergesAt] + row * kMergeWords];
    int next = 0;
    for (int part = 0; part < merge[kMergeSlots]; ++part) {
      const int slot = merge[kMergeFirstSlot] + part * merge[kMergeSlotStep];
      const int* item = owners.at(slot);
      EXPECT_EQ(item[kItemFirstRow] + slot - item[kItemFirstSlot], row);
      EXPECT_EQ(item[kItemFirstSplit], next);
      EXPECT_TRUE(part == 0 || item[kItemEndSplit] == next + 1);
      next = item[kItemEndSplit];
    }
    EXPECT_GT(next * 128, table[kStepHeaderWords + row * kRowWords + kRowPosition]);
  }
  return longest;
}

TEST(FlashDecoding, EverySplitOfALongContextHasItsOwnItem) {
  EXPECT_EQ(longest_item(32768, std::vector<Decode>(5, {32767})), 1);
  EXPECT_EQ(longest_item(8192, std::vector<Decode>(32, {8191})), 1);
  EXPECT_EQ(longest_item(33000, {{32996, 4}}), 1) << "with 3 drafts";
  EXPECT_EQ(longest_item(131072, {{131056, 16}}), 1) << "with 15 drafts";
  EXPECT_EQ(longest_item(140000, {{131200}}), 1);
  EXPECT_EQ(longest_item(1 << 20, {{(1 << 20) - 4, 4}}), 1);
}

TEST(FlashDecoding, NoRowOfFiveStreamsOrOfAnyDraftIsLeftUnsplitInEitherSizeOfTile) {
  for (const int tile : {kTileQueries, kNativeTileQueries}) {
    EXPECT_EQ(longest_item(32768, std::vector<Decode>(5, {32767}), 2 * kGiB, tile), 1);
    for (int rows = 2; rows <= 16; ++rows) {
      EXPECT_EQ(longest_item(33000, {{33000 - rows, rows}}, 2 * kGiB, tile), 1) << rows;
    }
  }
}

TEST(FlashDecoding, APromptBesideTheDecodesTakesNoneOfTheirSlots) {
  std::vector<Decode> step(5, {32767});
  step.insert(step.begin(), {0, 500});
  EXPECT_EQ(longest_item(32768, step), 4) << "the prompt's 500 positions are 4 splits";
}

TEST(FlashDecoding, AShortageOfSlotsIsSpreadOverTheLongRows) {
  // A slot takes 32 * 132 floats, so 32 MiB holds 1,985. Each of 8 rows gets 248 for 256 splits.
  EXPECT_EQ(longest_item(32768, std::vector<Decode>(8, {32767}), 32 * kMiB), 9);
}

}  // namespace
}  // namespace plait::backend::gpu
