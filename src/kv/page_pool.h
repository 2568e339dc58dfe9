// The page allocator, with refcounts and LRU eviction. The back end holds the bytes.
#pragma once
#include <vector>

#include "base/types.h"
#include "kv/prefix_tree.h"

namespace plait::kv {

// Which page to allocate when the free list is empty.
enum class Reuse {
  untouched_first,  // The prefix cache grows to fill the pool.
  cached_first,     // The prefix cache never makes resident memory grow.
};

// A page is in use while its refcount is above 0. After that it is free, unless it is published in
// the prefix tree. Then it stays cached, and can be retained again, until it is the least recently
// used (LRU) page and is evicted to make room.
class PagePool {
 public:
  PagePool(PrefixTree& tree, int page_count, Reuse reuse);

  // Gives a page with a refcount of 1. One must be available.
  [[nodiscard]] PageId allocate();
  void retain(PageId page);
  void release(PageId page);
  bool is_shared(PageId page) const { return pages_[page].refcount > 1; }

  // Makes a page in use the one that lookups find for `node`, unless another in use already is.
  void publish(PageId page, NodeId node, int group);
  void unpublish(PageId page);  // Does nothing if it is not published.
  bool is_published(PageId page) const { return pages_[page].node != kNoNode; }

  int in_use() const { return in_use_; }
  int available() const { return page_count_ - in_use_; }

 private:
  struct Page {
    int refcount = 0;
    NodeId node = kNoNode;
    int group = 0;
    // A cached page has these neighbours in the LRU list.
    PageId older = kNoPage;
    PageId newer = kNoPage;
  };

  void leave_lru(PageId page);
  void evict(PageId page);

  int page_count_;
  Reuse reuse_;
  PrefixTree& tree_;
  std::vector<Page> pages_;  // It grows as pages are used for the first time.
  std::vector<PageId> free_;
  PageId lru_head_ = kNoPage;  // This page is evicted next.
  PageId lru_tail_ = kNoPage;
  int in_use_ = 0;
};

}  // namespace plait::kv
