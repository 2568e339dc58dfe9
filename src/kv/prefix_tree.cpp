#include "kv/prefix_tree.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <limits>

namespace plait::kv {
namespace {

constexpr NodeId kRoot = 0;

// A key is spelled as blocks of negative ids, which no token has. A byte of the salt is -1 - byte.
constexpr TokenId kKeyPadding = std::numeric_limits<TokenId>::min();
constexpr TokenId kLongRopeMark = kKeyPadding + 1;
constexpr TokenId kAdapterMark = kKeyPadding + 2;
constexpr TokenId kImageMark = kKeyPadding + 3;

}  // namespace

std::array<TokenId, kPageTokens> spelling_of(const ImageRun& run) {
  std::array<TokenId, kPageTokens> block = {kImageMark,    run.start,      run.length,
                                            run.first_row, run.is_two_way, run.columns};
  std::memcpy(&block[kPageTokens - sizeof(ImageHash) / sizeof(TokenId)], run.hash.data(),
              sizeof(ImageHash));
  return block;
}

PrefixTree::PrefixTree(int group_count, int expected_nodes)
    : group_count_(group_count),
      max_nodes_(std::int64_t{expected_nodes} * 8 + (1 << 16)),
      buckets_(std::bit_ceil(size_t{1} + expected_nodes), kNoNode) {
  nodes_.reserve(buckets_.size());
  pages_.reserve(buckets_.size() * group_count);
  nodes_.push_back({.parent = kNoNode, .next = kNoNode, .refcount = 1});
  pages_.resize(group_count, kNoPage);
}

NodeId PrefixTree::retain_root(const PrefixKey& key) {
  NodeId node = kRoot;
  retain(node);
  std::array<TokenId, kPageTokens> block{};
  for (size_t start = 0; start < key.salt.size(); start += kPageTokens) {
    block.fill(kKeyPadding);
    std::ranges::transform(key.salt.substr(start, kPageTokens), block.begin(),
                           [](unsigned char byte) { return -1 - byte; });
    node = descend(node, block);
  }
  if (key.adapter != 0) {
    block.fill(kAdapterMark);
    block.back() = key.adapter;
    node = descend(node, block);
  }
  if (key.long_rope) {
    block.fill(kLongRopeMark);
    node = descend(node, block);
  }
  return node;
}

NodeId PrefixTree::descend(NodeId parent, Block block, ImageRuns runs) {
  for (const ImageRun& run : runs) parent = descend(parent, spelling_of(run));
  const NodeId child = find(parent, block);
  if (child == kNoNode) return make_node(parent, block);  // It takes over the reference.
  retain(child);
  release(parent);
  return child;
}

NodeId PrefixTree::find(NodeId parent, Block block, ImageRuns runs) const {
  for (const ImageRun& run : runs) {
    parent = find(parent, spelling_of(run));
    if (parent == kNoNode) return kNoNode;
  }
  NodeId node = buckets_[bucket_of(parent, block)];
  while (node != kNoNode &&
         (nodes_[node].parent != parent || !std::ranges::equal(nodes_[node].tokens, block))) {
    node = nodes_[node].next;
  }
  return node;
}

void PrefixTree::release(NodeId node) {
  while (--nodes_[node].refcount == 0) {
    Node& unused = nodes_[node];
    NodeId* link = &buckets_[bucket_of(unused.parent, unused.tokens)];
    while (*link != node) link = &nodes_[*link].next;
    *link = unused.next;
    unused.next = first_unused_;
    first_unused_ = node;
    --size_;
    node = unused.parent;
  }
}

size_t PrefixTree::bucket_of(NodeId parent, Block block) const {
  constexpr std::uint64_t kGoldenRatio = 0x9E3779B97F4A7C15;
  std::uint64_t hash = parent * kGoldenRatio;
  for (const TokenId token : block) hash = (std::rotl(hash, 23) ^ token) * kGoldenRatio;
  return (hash >> 32) & (buckets_.size() - 1);
}

NodeId PrefixTree::make_node(NodeId parent, Block block) {
  if (first_unused_ == kNoNode) {
    if (nodes_.size() == buckets_.size()) {
      buckets_.assign(2 * buckets_.size(), kNoNode);
      for (NodeId node = kRoot + 1; node < std::ssize(nodes_); ++node) link(node);
    }
    first_unused_ = static_cast<NodeId>(nodes_.size());
    nodes_.push_back({.next = kNoNode});
    pages_.resize(pages_.size() + group_count_, kNoPage);
  }
  const NodeId node = first_unused_;
  first_unused_ = nodes_[node].next;
  nodes_[node] = {.parent = parent, .refcount = 1};
  std::ranges::copy(block, nodes_[node].tokens.begin());
  link(node);
  ++size_;
  return node;
}

void PrefixTree::link(NodeId node) {
  NodeId& first = buckets_[bucket_of(nodes_[node].parent, nodes_[node].tokens)];
  nodes_[node].next = first;
  first = node;
}

}  // namespace plait::kv
