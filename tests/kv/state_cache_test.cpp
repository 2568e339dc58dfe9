// Recurrent states: copy-on-write, rollback across a block boundary, and snapshots.
#include "kv/state_cache.h"

#include <gmock/gmock.h>

#include "kv/blocks.h"

namespace plait::kv {
namespace {

// One open sequence, which has published the prefix tree's nodes for its first three blocks.
struct StateRig {
  explicit StateRig(int count) : tree(1, 8), cache(tree, 0, count, Reuse::untouched_first) {
    nodes.push_back(tree.retain_root({}));
    for (TokenId token = 0; token < 3; ++token)
      nodes.push_back(tree.descend(nodes.back(), block_of(token)));
    cache.open();
  }

  std::span<const NodeId> path(int length) const {
    return std::span(nodes).first(1 + length / kPageTokens);
  }
  void compute(States& sequence, int from, int to) {
    cache.append(sequence, from, to - from, TokenKind::known, copies);
    cache.settle(sequence, path(to));
  }

  PrefixTree tree;
  StateCache cache;
  std::vector<NodeId> nodes;
  std::vector<backend::PageCopy> copies;
  States states;
};

TEST(StateCache, KnownTokensMoveOneStateOnInPlace) {
  StateRig rig(1);
  EXPECT_EQ(rig.cache.appendable(rig.states, 0, 50, TokenKind::known), 50);
  rig.compute(rig.states, 0, 50);
  ASSERT_EQ(rig.states.spans.size(), 1U);
  EXPECT_EQ(rig.states.spans[0].last_block, 3);
  EXPECT_EQ(rig.cache.in_use(), 1);
  EXPECT_TRUE(rig.copies.empty());
}

TEST(StateCache, AForkCopiesTheStateOnWrite) {
  StateRig rig(2);
  rig.compute(rig.states, 0, 5);
  States child;
  rig.cache.fork(rig.states, child);
  EXPECT_EQ(rig.cache.in_use(), 1);

  rig.compute(child, 5, 6);
  rig.compute(rig.states, 5, 6);
  ASSERT_EQ(rig.copies.size(), 1U);
  EXPECT_EQ(rig.copies[0].from, rig.states.spans[0].state);
  EXPECT_EQ(rig.copies[0].to, child.spans[0].state);
}

TEST(StateCache, DraftsCrossABoundaryInASecondStateSoThatTheyCanBeRolledBack) {
  for (const int accepted_length : {12, 18}) {
    StateRig rig(2);
    rig.compute(rig.states, 0, 10);
    const PageId first = rig.states.spans[0].state;
    rig.cache.append(rig.states, 10, 10, TokenKind::drafts, rig.copies);
    EXPECT_EQ(rig.cache.in_use(), 2);

    rig.cache.settle(rig.states, rig.path(accepted_length));
    EXPECT_EQ(rig.cache.in_use(), 1);
    EXPECT_EQ(rig.states.spans.at(0).state == first, accepted_length < kPageTokens);
  }
}

TEST(StateCache, DraftsNeverTakeAStateThatAnotherSequenceHasClaimed) {
  StateRig rig(2);
  rig.compute(rig.states, 0, 10);
  EXPECT_EQ(rig.cache.appendable(rig.states, 10, 99, TokenKind::drafts), 31 - 10);
  rig.cache.open();
  EXPECT_EQ(rig.cache.appendable(rig.states, 10, 99, TokenKind::drafts), 15 - 10);
}

TEST(StateCache, ClosingLeavesASnapshotAtTheLastBoundaryToResumeFrom) {
  StateRig rig(1);
  rig.compute(rig.states, 0, 40);
  const PageId state = rig.states.spans[0].state;
  rig.cache.leave_snapshot(rig.states, rig.path(40));
  rig.cache.close(rig.states);
  EXPECT_EQ(rig.cache.in_use(), 0);
  EXPECT_FALSE(rig.cache.has_snapshot(rig.nodes[1]));
  ASSERT_TRUE(rig.cache.has_snapshot(rig.nodes[2]));

  rig.cache.open();
  rig.cache.resume(rig.states, rig.path(32));
  EXPECT_EQ(rig.states.spans.at(0).state, state);
  rig.compute(rig.states, 32, 48);
  EXPECT_FALSE(rig.cache.has_snapshot(rig.nodes[2])) << "the only state has moved on";
}

TEST(StateCache, KeepsAWantedSnapshotOnlyIfAStateIsSpare) {
  for (const int count : {1, 2}) {
    StateRig rig(count);
    rig.states.wanted_snapshots = {1, 0};
    rig.compute(rig.states, 0, 50);
    EXPECT_EQ(rig.cache.has_snapshot(rig.nodes[1]), count == 2);
    EXPECT_EQ(rig.cache.in_use(), 1);
  }
}

}  // namespace
}  // namespace plait::kv
