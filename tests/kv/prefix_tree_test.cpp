// The radix tree's lookups, refcounts and keys.
#include "kv/prefix_tree.h"

#include <gtest/gtest.h>

#include <set>
#include <string>

#include "kv/blocks.h"

namespace plait::kv {
namespace {

TEST(PrefixTree, FindsABlockOnlyAfterThePrefixThatItFollowed) {
  PrefixTree tree(1, 8);
  const NodeId root = tree.retain_root({});
  const NodeId first = tree.descend(tree.retain_root({}), block_of(1));
  const NodeId second = tree.descend(first, block_of(2));

  EXPECT_EQ(tree.find(root, block_of(1)), first);
  EXPECT_EQ(tree.find(first, block_of(2)), second);
  EXPECT_EQ(tree.find(root, block_of(2)), kNoNode);
  auto almost = block_of(2);
  almost.back() = 3;
  EXPECT_EQ(tree.find(first, almost), kNoNode);
}

TEST(PrefixTree, KeepsAPathUntilItsLastReferenceIsReleased) {
  PrefixTree tree(1, 8);
  const auto insert = [&](TokenId last) {
    return tree.descend(tree.descend(tree.retain_root({}), block_of(1)), block_of(last));
  };
  const NodeId root = tree.retain_root({});
  const NodeId left = insert(2);
  const NodeId right = insert(3);
  const NodeId parent = tree.find(root, block_of(1));
  EXPECT_EQ(insert(2), left);

  tree.release(left);
  EXPECT_EQ(tree.find(parent, block_of(2)), left);
  tree.release(left);
  EXPECT_EQ(tree.find(parent, block_of(2)), kNoNode);
  EXPECT_EQ(tree.find(root, block_of(1)), parent);
  tree.release(right);
  EXPECT_EQ(tree.find(root, block_of(1)), kNoNode);
}

TEST(PrefixTree, GivesEachKeyARootOfItsOwn) {
  PrefixTree tree(1, 8);
  std::set<NodeId> roots;
  for (const std::string& salt :
       {std::string(), std::string("a"), std::string("a\0", 2), std::string("\xff"),
        std::string(16, 'a'), std::string(17, 'a')}) {
    for (const bool long_rope : {false, true}) {
      const NodeId root = tree.retain_root({salt, long_rope});
      EXPECT_TRUE(roots.insert(root).second);
      EXPECT_EQ(tree.retain_root({salt, long_rope}), root);
    }
  }
}

TEST(PrefixTree, GrowsPastItsExpectedSize) {
  PrefixTree tree(2, 2);
  std::vector<NodeId> path = {tree.retain_root({})};
  for (TokenId token = 0; token < 1000; ++token) {
    path.push_back(tree.descend(path.back(), block_of(token % 3)));
    tree.page(path.back(), 1) = token;
  }
  for (TokenId token = 0; token < 1000; ++token) {
    ASSERT_EQ(tree.find(path[token], block_of(token % 3)), path[token + 1]);
    EXPECT_EQ(tree.page(path[token + 1], 0), kNoPage);
    EXPECT_EQ(tree.page(path[token + 1], 1), token);
  }
}

}  // namespace
}  // namespace plait::kv
