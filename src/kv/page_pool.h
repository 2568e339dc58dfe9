// Which pages are in use, cached or free. Holds ids only; the back end holds the bytes.
#pragma once
#include <vector>

#include "base/types.h"
#include "kv/prefix_tree.h"

namespace plait::kv {

// What to take when no page is free.
enum class Reuse {
  untouched_first,  // The cache grows to fill the pool.
  cached_first,     // The cache never makes resident memory grow.
};

// A page is in use while it has shares. After that it stays cached if the tree lists it, until it
// is evicted, longest unused first.
class PagePool {
 public:
  PagePool(PrefixTree& tree, int page_count, Reuse reuse);

  // A page with one share. There must be one available.
  [[nodiscard]] PageId allocate();
  void retain(PageId page);
  void release(PageId page);
  bool is_shared(PageId page) const { return pages_[page].refcount > 1; }

  // Lists a page in use as the one for `node`, unless another in use already is.
  void list(PageId page, NodeId node, int group);
  void unlist(PageId page);  // Does nothing if it is not listed.
  bool is_listed(PageId page) const { return pages_[page].node != kNoNode; }

  int in_use() const { return in_use_; }
  int available() const { return page_count_ - in_use_; }

 private:
  struct Page {
    int refcount = 0;
    NodeId node = kNoNode;
    int group = 0;
    // Neighbours in the eviction order, while cached.
    PageId older = kNoPage;
    PageId newer = kNoPage;
  };

  void leave_lru(PageId page);
  void evict(PageId page);

  int page_count_;
  Reuse reuse_;
  PrefixTree& tree_;
  std::vector<Page> pages_;  // Those touched so far.
  std::vector<PageId> free_;
  PageId lru_head_ = kNoPage;
  PageId lru_tail_ = kNoPage;
  int in_use_ = 0;
};

}  // namespace plait::kv
