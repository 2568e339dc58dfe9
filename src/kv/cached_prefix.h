// One text's pages in the prefix cache, for copying them to and from a store such as a disk.
#pragma once
#include <span>
#include <vector>

#include "kv/cache.h"

namespace plait::kv {

// A block's page in one cache group. In a recurrent layout, one more group has the snapshot at the
// block's end.
struct PrefixPage {
  int block;
  int group;

  bool operator==(const PrefixPage&) const = default;
};

// Make it between two steps, and destroy it before the next one is planned.
class CachedPrefix {
 public:
  CachedPrefix(Cache& cache, const PrefixKey& key, std::span<const TokenId> tokens);
  ~CachedPrefix();
  CachedPrefix(const CachedPrefix&) = delete;
  CachedPrefix& operator=(const CachedPrefix&) = delete;

  int blocks() const { return static_cast<int>(nodes_.size()) - 1; }
  int groups() const { return cache_.group_count() + cache_.states_.has_value(); }
  PageId find(PrefixPage page) const;  // Gives kNoPage if it is not cached.

  // Lists the cached pages, from the most to the least worth keeping. First come the snapshots and
  // the last sliding windows, which a hit needs and the cache evicts early.
  std::vector<PrefixPage> by_worth() const;

  // Lists what skip_cached() would need to go as far as the cache and the store allow together.
  // `is_stored` is [block][group]. Blocks ascend, and any snapshot comes last.
  std::vector<PrefixPage> for_longest_hit(const std::vector<bool>& is_stored) const;

  // Keeps those of the pages that are cached from being evicted while this object lives. They are
  // then the most recently used.
  void hold(std::span<const PrefixPage> pages);
  // Allocates, publishes and holds a page that is not cached, for the caller to fill at once. Gives
  // kNoPage if none is available.
  [[nodiscard]] PageId add(PrefixPage page);

 private:
  bool is_snapshot(int group) const { return group == cache_.group_count(); }
  bool is_visible(PrefixPage page, int end_block) const;
  PagePool& pool_of(int group) const;

  Cache& cache_;
  ImageRuns images_;
  std::vector<NodeId> nodes_;  // The key's root, and then each block's node. The last is retained.
  std::vector<PrefixPage> held_;
};

}  // namespace plait::kv
