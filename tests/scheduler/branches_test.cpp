// Draft trees as forks. The rig's model counts, so the right token at position p is p.
#include <gtest/gtest.h>

#include "scheduler/rig.h"

namespace plait::scheduler {
namespace {

using Drafts = std::vector<TokenId>;

// The sequence knows 11 tokens.
void offer_tree(Rig& rig, const Drafts& trunk, const std::vector<Drafts>& branches) {
  const int slot = rig.scheduler.running()[0]->slot;
  rig.scheduler.offer_drafts(slot, trunk);
  for (const Drafts& branch : branches) rig.scheduler.offer_branch(slot, branch);
}

TEST(Branches, TheOneThatTheModelFollowsGoesOnAsTheSequence) {
  Rig rig;
  const RequestId request = rig.already_decoding(10);
  offer_tree(rig, {11, 0, 0}, {{0, 12}, {11, 12, 13, 0}});
  EXPECT_EQ(rig.step(), (Plan{{request, 4}, {request, 3}, {request, 5}}));
  EXPECT_EQ(rig.answer_tokens[request], 1 + 4);
  EXPECT_EQ(rig.copies, 2);
  EXPECT_EQ(rig.pages_in_use(), 1);
  const Counters counters = rig.scheduler.counters();
  EXPECT_EQ(counters.draft_tokens, 3 + 2 + 3);
  EXPECT_EQ(counters.accepted_draft_tokens, 3);
  EXPECT_EQ(rig.step(), (Plan{{request, 1}}));
}

TEST(Branches, GetOnlyTheRowsPagesAndStatesThatTrunksLeave) {
  for (const RigOptions& tight :
       {RigOptions{.step_tokens = 11}, RigOptions{.pages = 3},
        RigOptions{.max_sequences = 1, .states = 3}, RigOptions{.branches = 0}}) {
    Rig rig(tight);
    const RequestId request = rig.already_decoding(10);
    offer_tree(rig, counting(6, 11), {{0, 0, 0, 0, 0, 0}});
    EXPECT_EQ(rig.step(), (Plan{{request, 7}}));
  }
}

TEST(Branches, ThatRepeatTheTrunkAreIgnored) {
  Rig rig;
  const RequestId request = rig.already_decoding(10);
  offer_tree(rig, {11, 12}, {{11}, {11, 12}, {}});
  EXPECT_EQ(rig.step(), (Plan{{request, 3}}));
}

}  // namespace
}  // namespace plait::scheduler
