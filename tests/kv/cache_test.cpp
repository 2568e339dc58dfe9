// Block tables: copy-on-write, prefix caching, rollback and sliding windows.
#include "kv/cache.h"

#include <gmock/gmock.h>

#include "kv/blocks.h"
#include "kv/sizing.h"

namespace plait::kv {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using testing::Ne;

struct CacheRig {
  explicit CacheRig(int pages, const std::vector<program::CacheGroup>& groups = {{}})
      : cache({.groups = groups}, pages, 0, Reuse::untouched_first) {}

  BlockTables open(const PrefixKey& key = {}) {
    BlockTables tables;
    cache.open(tables, key);
    return tables;
  }
  // Runs one step that brings the tables up to `tokens`, and gives its batch.
  backend::Batch compute(BlockTables& tables, const std::vector<TokenId>& tokens) {
    backend::Batch batch;
    cache.append(tables, static_cast<int>(tokens.size()) - tables.length(), TokenKind::known,
                 batch);
    cache.settle(tables, tokens);
    return batch;
  }
  void leave_cached(const std::vector<TokenId>& tokens, const PrefixKey& key = {}) {
    BlockTables tables = open(key);
    compute(tables, tokens);
    cache.close(tables);
  }
  int hit(const std::vector<TokenId>& tokens, const PrefixKey& key = {}) {
    BlockTables tables = open(key);
    cache.skip_cached(tables, tokens);
    const int length = tables.length();
    cache.close(tables);
    return length;
  }

  Cache cache;
};

TEST(Cache, AForkSharesEveryPageAndCopiesThePartialOneOnWrite) {
  CacheRig rig(8);
  BlockTables parent = rig.open({.long_rope = true});
  rig.compute(parent, counting(20));
  const std::vector<PageId> pages = parent.groups()[0];
  BlockTables child;
  rig.cache.fork(parent, child);
  EXPECT_EQ(rig.cache.pages_in_use(), 2);
  EXPECT_EQ(rig.cache.pages_to_append(child, 1), 1);
  EXPECT_EQ(rig.cache.unshared_positions(child), 0);

  const backend::Batch batch = rig.compute(child, counting(21));
  ASSERT_EQ(batch.copies.size(), 1U);
  EXPECT_EQ(batch.copies[0].from, pages[1]);
  EXPECT_THAT(child.groups()[0], ElementsAre(pages[0], batch.copies[0].to));
  EXPECT_TRUE(child.last_segment(1).long_rope);
  EXPECT_EQ(rig.cache.unshared_positions(child), 5);
  EXPECT_THAT(rig.compute(parent, counting(21)).copies, IsEmpty());

  rig.cache.close(parent);
  rig.cache.close(child);
  EXPECT_EQ(rig.cache.pages_in_use(), 0);
}

TEST(Cache, AHitCoversTheFullPagesOfTheCommonPrefixUnderTheSameKey) {
  CacheRig rig(8);
  rig.leave_cached(counting(60), {"alice"});
  std::vector<TokenId> diverging = counting(60);
  diverging[31] = 99;

  EXPECT_EQ(rig.hit(counting(100), {"alice"}), 48);
  EXPECT_EQ(rig.hit(diverging, {"alice"}), 16);
  EXPECT_EQ(rig.hit(counting(60), {"bob"}), 0);
  EXPECT_EQ(rig.hit(counting(60), {"alice", true}), 0);
}

TEST(Cache, EvictionShortensAPrefixFromItsEnd) {
  CacheRig rig(5);
  rig.leave_cached(counting(64));
  rig.leave_cached(counting(32, 1000));
  EXPECT_EQ(rig.hit(counting(64)), 48);
}

TEST(Cache, RejectedDraftsFreeTheirPagesAndAreNeverPublished) {
  CacheRig rig(8);
  BlockTables tables = rig.open();
  rig.compute(tables, counting(10));
  backend::Batch batch;
  rig.cache.append(tables, 30, TokenKind::drafts, batch);
  rig.cache.publish(tables, counting(10));
  EXPECT_EQ(rig.cache.pages_in_use(), 3);
  EXPECT_EQ(rig.hit(counting(40)), 0);

  rig.cache.settle(tables, counting(17));
  EXPECT_EQ(tables.length(), 17);
  EXPECT_EQ(rig.cache.pages_in_use(), 2);
  EXPECT_EQ(rig.hit(counting(40)), 16);
}

TEST(Cache, AppendsOnlyAsFarAsEveryGroupHasPages) {
  CacheRig rig(7, {{0}, {0}});
  BlockTables tables = rig.open();
  rig.compute(tables, counting(10));
  EXPECT_EQ(rig.cache.appendable(tables, 20), 20);
  EXPECT_EQ(rig.cache.appendable(tables, 100), 38);
  EXPECT_EQ(rig.cache.appendable(tables, 100, TokenKind::drafts, 2), 22);
}

TEST(Cache, ASlidingWindowReleasesThePagesBehindIt) {
  CacheRig rig(8, {{0}, {20}});
  BlockTables tables = rig.open();
  rig.compute(tables, counting(52));
  EXPECT_THAT(tables.groups()[0], testing::Each(Ne(kNoPage)));
  EXPECT_THAT(tables.groups()[1], ElementsAre(kNoPage, kNoPage, Ne(kNoPage), Ne(kNoPage)));
  EXPECT_EQ(rig.cache.pages_in_use(), 4 + 2);
}

TEST(Sizing, CountsAWindowOnceHoweverLongTheSequence) {
  const program::CacheLayout mixed{.groups = {{0}, {32}}};
  EXPECT_EQ(sequence_pages(mixed, 1600), 100 + 3);
  EXPECT_EQ(longest_sequence(mixed, 103, 9999), 1600);
  EXPECT_EQ(longest_sequence(mixed, 103, 1000), 1000);
  EXPECT_EQ(longest_sequence(mixed, 1, 1000), 0);
  EXPECT_EQ(pool_pages(mixed, 1600, 1, 64), 100 + 4 + 4);
  EXPECT_EQ(pool_pages(mixed, 1600, 256, 64), 200);
}

}  // namespace
}  // namespace plait::kv
