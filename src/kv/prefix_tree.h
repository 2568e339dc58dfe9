// The index of the prefix cache: a radix tree whose edges are blocks of 16 tokens, as in
// RadixAttention (Zheng et al., "SGLang", 2024). A node stands for the whole prefix that leads to
// it, and names the pages that hold its last block.
#pragma once
#include <array>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "base/types.h"
#include "kv/image_run.h"

namespace plait::kv {

using NodeId = std::int32_t;
inline constexpr NodeId kNoNode = -1;

// The tokens of one page.
using Block = std::span<const TokenId, kPageTokens>;

// A run as the tree spells it. No tokens, and no other run, are spelled alike.
std::array<TokenId, kPageTokens> spelling_of(const ImageRun& run);

// All that a sequence's keys and values depend on, or are kept apart by, besides its tokens. What
// applies to the whole sequence gives it a root of its own. An image parts it from others only at
// the block in which the image starts, so the text before that is still shared.
struct PrefixKey {
  std::string_view salt;
  bool long_rope = false;  // See backend::Segment for these two.
  int adapter = 0;
  ImageRuns images = {};
};

// A node lives while its refcount is above 0, and each child counts as a reference. Children are
// found in one hash table, by parent and block. Lookups compare tokens, so a hash collision cannot
// pass for a hit.
class PrefixTree {
 public:
  PrefixTree(int group_count, int expected_nodes);

  // Retains the node of the empty prefix under `key`.
  [[nodiscard]] NodeId retain_root(const PrefixKey& key);
  // Moves a reference from `parent` to its child, which is made if need be. `runs` are those that
  // start in the block. Each is a node with no pages on the way there, so all of its hash counts,
  // however few of its tokens the block has.
  [[nodiscard]] NodeId descend(NodeId parent, Block block, ImageRuns runs = {});
  NodeId find(NodeId parent, Block block, ImageRuns runs = {}) const;

  void retain(NodeId node) { ++nodes_[node].refcount; }
  void release(NodeId node);

  // The page with the node's block for one cache group. It starts as kNoPage.
  PageId& page(NodeId node, int group) { return pages_[size_t{1} * node * group_count_ + group]; }

  // When every group has a sliding window, one cached page can keep a whole context of nodes
  // alive. The pool evicts while this is true, to bound the memory of the tree.
  bool is_overgrown() const { return size_ > max_nodes_; }

 private:
  struct Node {
    std::array<TokenId, kPageTokens> tokens;
    NodeId parent;
    NodeId next;  // It links a hash bucket, or the list of unused nodes.
    int refcount;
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
