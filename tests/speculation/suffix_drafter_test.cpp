// What suffix statistics draft, and whom earlier answers serve.
#include "speculation/suffix_drafter.h"

#include <gmock/gmock.h>

#include "scheduler/rig.h"

namespace plait::speculation {
namespace {

using scheduler::counting;
using testing::ElementsAre;
using testing::IsEmpty;
using Tokens = std::vector<TokenId>;

constexpr SuffixStatistics::Sizes kSmall{.slots = 2, .cache_tokens = 1024, .keeps_answers = true};

Tokens joined(std::initializer_list<Tokens> parts) {
  Tokens all;
  for (const Tokens& part : parts) all.insert(all.end(), part.begin(), part.end());
  return all;
}

std::vector<Tokens> tree_of(Drafter& drafter, const Sequence& sequence,
                            const DraftLimits& limits = {.length = 4}) {
  std::vector<Tokens> tree;
  for (const DraftPath& path : drafter.outlook(sequence, limits).paths) tree.push_back(path.tokens);
  return tree;
}

Tokens trunk_of(Drafter& drafter, const Sequence& sequence,
                const DraftLimits& limits = {.length = 4}) {
  const std::vector<Tokens> tree = tree_of(drafter, sequence, limits);
  drafter.forget(sequence.slot);
  return tree.empty() ? Tokens() : tree[0];
}

Tokens drafts_after(const Tokens& answer, const DraftLimits& limits = {.length = 4}) {
  return trunk_of(*make_suffix_drafter(kSmall), {.tokens = answer, .prompt_length = 1}, limits);
}

TEST(Suffix, FollowsTheLongestMatchAndOfEqualOnesTheCommonest) {
  EXPECT_THAT(drafts_after({8, 1, 2, 3, 4, 5, 6, 9, 2, 3, 7, 8, 1, 2, 3}), ElementsAre(4, 5, 6, 9));
  EXPECT_EQ(drafts_after({10, 1, 2, 11, 1, 2, 12, 1, 3, 13, 1})[0], 2);
  EXPECT_THAT(drafts_after({5, 6, 5, 6}), ElementsAre(5, 6, 5, 6));
  EXPECT_THAT(drafts_after({1, 2, 3, 4}), IsEmpty());
}

TEST(Suffix, DraftsFarAfterALongMatchAndLittleAfterAShortOne) {
  const DraftLimits limits{.length = 60, .min_reach = 0.3};
  EXPECT_THAT(drafts_after(joined({counting(200), counting(40)}), limits),
              testing::SizeIs(testing::Gt(30)));
  EXPECT_THAT(drafts_after(joined({counting(200), {50}}), limits), ElementsAre(51));
}

TEST(Suffix, TakesACopyUpAgainRightAfterAnEdit) {
  EXPECT_THAT(drafts_after(joined({counting(99), counting(20), {500}})),
              ElementsAre(21, 22, 23, 24));
}

TEST(Suffix, DraftsNoStopTokenNorPastOne) {
  const Tokens stops = {22};
  EXPECT_THAT(drafts_after(joined({counting(99), counting(20)}), {.length = 9, .stops = stops}),
              ElementsAre(20, 21));
}

TEST(Suffix, BranchesWhereTheTextHasGoneTwoWays) {
  const Sequence sequence{.tokens = {1, 2, 3, 4, 5, 20, 1, 2, 3, 6, 7, 21, 1, 2},
                          .prompt_length = 14};
  EXPECT_THAT(tree_of(*make_suffix_drafter(kSmall), sequence, {.length = 3, .width = 3}),
              testing::UnorderedElementsAre(Tokens{3, 4, 5}, Tokens{3, 6, 7}));
}

Sequence answered(std::string_view salt, const Tokens& answer, int adapter = 0) {
  return {.salt = salt, .adapter = adapter, .tokens = joined({{9000}, answer}), .prompt_length = 1};
}

TEST(Suffix, AnEarlierAnswerServesOnlyItsSaltAndAdapter) {
  const auto drafter = make_suffix_drafter(kSmall);
  drafter->remember(answered("ann", counting(6)));
  drafter->remember(answered("bob", counting(6, 50)));
  // The draft ends with Ann's answer, and does not run on into Bob's.
  EXPECT_THAT(trunk_of(*drafter, answered("ann", {0, 1, 2})), ElementsAre(3, 4, 5));
  EXPECT_THAT(trunk_of(*drafter, answered("bob", {0, 1, 2})), IsEmpty());
  EXPECT_THAT(trunk_of(*drafter, answered("", {0, 1, 2})), IsEmpty());
  EXPECT_THAT(trunk_of(*drafter, answered("ann", {0, 1, 2}, 1)), IsEmpty());

  const auto forgetful = make_suffix_drafter({.slots = 1, .cache_tokens = 1024});
  forgetful->remember(answered("ann", counting(6)));
  EXPECT_THAT(trunk_of(*forgetful, answered("ann", {0, 1, 2})), IsEmpty());
}

TEST(Suffix, TheOldestAnswersGiveWay) {
  const auto drafter = make_suffix_drafter(kSmall);  // It keeps 4,096 tokens.
  for (int first = 0; first < 6000; first += 1000) {
    drafter->remember(answered("", counting(1000, first)));
  }
  EXPECT_THAT(trunk_of(*drafter, answered("", {1500, 1501})), IsEmpty());
  EXPECT_THAT(trunk_of(*drafter, answered("", {2500, 2501})), ElementsAre(2502, 2503, 2504, 2505));
  drafter->remember(answered("", counting(5000, 10'000)));
  EXPECT_THAT(trunk_of(*drafter, answered("", {14'997, 14'998})), ElementsAre(14'999));
}

TEST(Suffix, TextsThatOutgrowTheirSharedRoomAreIndexedFromTheirEnds) {
  const auto drafter = make_suffix_drafter(kSmall);  // Two slots share 2,048 tokens.
  const auto ending = [](int slot, TokenId last) {
    return Sequence{
        .slot = slot, .tokens = joined({counting(2000), {last}}), .prompt_length = 2000};
  };
  EXPECT_THAT(tree_of(*drafter, ending(0, 7)), ElementsAre(Tokens{8, 9, 10, 11}));
  EXPECT_THAT(trunk_of(*drafter, ending(1, 7)), IsEmpty());
  EXPECT_THAT(trunk_of(*drafter, ending(1, 1900)), ElementsAre(1901, 1902, 1903, 1904));
  drafter->forget(0);
  EXPECT_THAT(trunk_of(*drafter, ending(1, 7)), ElementsAre(8, 9, 10, 11));
}

}  // namespace
}  // namespace plait::speculation
