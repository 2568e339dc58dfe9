// A tree of the token blocks seen so far. A node stands for the whole prefix that leads to it.
#pragma once
#include <array>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "base/types.h"

namespace plait::kv {

using NodeId = std::int32_t;
inline constexpr NodeId kNoNode = -1;

// The tokens of one page.
using Block = std::span<const TokenId, kPageTokens>;

// A node lives while it is held or has children. Lookups compare tokens, so a hash collision
// cannot pass for a hit.
class PrefixTree {
 public:
  PrefixTree(int group_count, int expected_nodes);

  // The empty prefix of one salt, held. Prefixes under different salts never meet.
  [[nodiscard]] NodeId hold_root(std::string_view salt);
  // Moves a hold from `parent` to its child, which is made if need be.
  [[nodiscard]] NodeId descend(NodeId parent, Block block);
  NodeId find(NodeId parent, Block block) const;

  void hold(NodeId node) { ++nodes_[node].holds; }
  void release(NodeId node);

  // The page with the node's block for one cache group. Starts as kNoPage.
  PageId& page(NodeId node, int group) { return pages_[size_t{1} * node * group_count_ + group]; }

  // When every group has a window, one cached page can keep a whole context of nodes alive.
  bool is_overgrown() const { return size_ > max_nodes_; }

 private:
  struct Node {
    std::array<TokenId, kPageTokens> tokens;
    NodeId parent;
    NodeId next;  // In its bucket, or among the unused nodes.
    int holds;    // Each child is one.
  };

  size_t bucket_of(NodeId parent, Block block) const;
  NodeId make_node(NodeId parent, Block block);
  void link(NodeId node);

  int group_count_;
  std::int64_t max_nodes_;
  std::vector<Node> nodes_;
  std::vector<PageId> pages_;
  std::vector<NodeId> buckets_;
  NodeId first_unused_ = kNoNode;
  int size_ = 0;
};

}  // namespace plait::kv
