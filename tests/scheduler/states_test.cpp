// Where a recurrent model's snapshots are taken, and what its states cost.
#include <gtest/gtest.h>

#include "scheduler/rig.h"

namespace plait::scheduler {
namespace {

std::vector<TokenId> joined(std::vector<TokenId> start, const std::vector<TokenId>& rest) {
  start.insert(start.end(), rest.begin(), rest.end());
  return start;
}

TEST(States, ALongAnswerLeavesSnapshotsOnlyAtThePromptsEndAndItsOwn) {
  Rig rig({.max_sequences = 1, .states = 3});
  EXPECT_EQ(rig.serve({counting(100), 1, 900}), 0);
  EXPECT_EQ(rig.serve({counting(100), 1, 1}), 96);
  EXPECT_EQ(rig.serve({counting(1010), 1, 1}), 992);
  EXPECT_EQ(rig.serve({counting(500), 1, 1}), 96);
  EXPECT_EQ(rig.state_copies, 0);
}

TEST(States, TheSecondUserOfASystemPromptLeavesASnapshotForTheThird) {
  Rig rig({.max_sequences = 1, .states = 4});
  const auto ask = [&](TokenId question) {
    return rig.serve({joined(counting(200), counting(50, question)), 1, 1});
  };
  EXPECT_EQ(ask(1000), 0);
  EXPECT_EQ(ask(2000), 0);
  for (TokenId question = 3000; question < 9000; question += 1000) EXPECT_EQ(ask(question), 192);
}

TEST(States, SamplesComputeThePromptOnceAndCopyItsStateOnceEach) {
  Rig rig({.max_sequences = 4, .states = 4});
  rig.submit(100, 40, 4);
  rig.drain();
  EXPECT_EQ(rig.rows, 100 + 4 * 39);
  EXPECT_EQ(rig.state_copies, 3);
}

TEST(States, LaterWavesOfSamplesResumeFromThePromptsSnapshot) {
  Rig rig({.max_sequences = 2, .states = 3});
  rig.submit(100, 40, 6);
  rig.drain();
  EXPECT_EQ(rig.rows, 100 + 6 * 39 + 4 * (100 - 96));
}

TEST(States, DraftsCrossIntoTheNextBlockOnlyWithASpareState) {
  const auto rows_with = [](int states) {
    Rig rig({.max_sequences = 1, .states = states});
    rig.already_decoding(10);
    rig.scheduler.offer_drafts(rig.scheduler.running()[0]->slot, counting(30, 11));
    return rig.step()[0].second;
  };
  EXPECT_EQ(rows_with(1), 15 - 10);
  EXPECT_EQ(rows_with(2), 31 - 10);
  EXPECT_EQ(rows_with(3), 1 + 30);
}

}  // namespace
}  // namespace plait::scheduler
