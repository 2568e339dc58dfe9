// The page pool's refcounts and LRU eviction.
#include "kv/page_pool.h"

#include <gtest/gtest.h>

#include "kv/blocks.h"

namespace plait::kv {
namespace {

// A pool whose pages are published as prefixes of one block.
struct PoolRig {
  explicit PoolRig(int pages, Reuse reuse = Reuse::untouched_first)
      : tree(1, pages), pool(tree, pages, reuse), root(tree.retain_root({})) {}

  PageId publish(TokenId token) {
    const PageId page = pool.allocate();
    const NodeId node = tree.descend(tree.retain_root({}), block_of(token));
    pool.publish(page, node, 0);
    tree.release(node);
    return page;
  }
  PageId cache(TokenId token) {
    const PageId page = publish(token);
    pool.release(page);
    return page;
  }
  PageId look_up(TokenId token) {
    const NodeId node = tree.find(root, block_of(token));
    return node == kNoNode ? kNoPage : tree.page(node, 0);
  }

  PrefixTree tree;
  PagePool pool;
  NodeId root;
};

TEST(PagePool, APageIsInUseUntilItsRefcountIsZero) {
  PoolRig rig(4);
  const PageId page = rig.pool.allocate();
  EXPECT_FALSE(rig.pool.is_shared(page));
  rig.pool.retain(page);
  EXPECT_TRUE(rig.pool.is_shared(page));
  rig.pool.release(page);
  EXPECT_EQ(rig.pool.available(), 3);
  rig.pool.release(page);
  EXPECT_EQ(rig.pool.available(), 4);
  EXPECT_EQ(rig.pool.allocate(), page) << "a free page comes before an untouched one";
}

TEST(PagePool, EvictsTheLeastRecentlyUsedPage) {
  PoolRig rig(3);
  const PageId first = rig.cache(1);
  const PageId second = rig.cache(2);
  const PageId third = rig.cache(3);
  EXPECT_EQ(rig.pool.in_use(), 0);
  rig.pool.retain(first);
  rig.pool.release(first);

  EXPECT_EQ(rig.pool.allocate(), second);
  EXPECT_EQ(rig.look_up(2), kNoPage);
  EXPECT_EQ(rig.pool.allocate(), third);
  EXPECT_EQ(rig.look_up(1), first);
}

TEST(PagePool, NeverEvictsAPageInUse) {
  PoolRig rig(2);
  const PageId held = rig.publish(1);
  for (TokenId token = 2; token < 6; ++token) EXPECT_NE(rig.cache(token), held);
  EXPECT_EQ(rig.look_up(1), held);
}

TEST(PagePool, TouchesANewPageBeforeEvictingOnlyIfItIsToldTo) {
  for (const Reuse reuse : {Reuse::untouched_first, Reuse::cached_first}) {
    PoolRig rig(2, reuse);
    const PageId cached = rig.cache(1);
    EXPECT_EQ(rig.pool.allocate() == cached, reuse == Reuse::cached_first);
  }
}

TEST(PagePool, ADuplicateReplacesACachedPageButNotOneInUse) {
  PoolRig rig(4);
  const PageId original = rig.publish(1);
  EXPECT_FALSE(rig.pool.is_published(rig.publish(1)));
  EXPECT_EQ(rig.look_up(1), original);

  rig.pool.release(original);
  const PageId duplicate = rig.publish(1);
  EXPECT_EQ(rig.look_up(1), duplicate);
  EXPECT_EQ(rig.pool.allocate(), original);
}

}  // namespace
}  // namespace plait::kv
