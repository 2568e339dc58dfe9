#include "kv/page_pool.h"

#include "base/error.h"

namespace plait::kv {

PagePool::PagePool(PrefixTree& tree, int page_count, Reuse reuse)
    : page_count_(page_count), reuse_(reuse), tree_(tree) {
  pages_.reserve(page_count);
  free_.reserve(page_count);
}

PageId PagePool::allocate() {
  PLAIT_CHECK(available() > 0);
  const bool may_grow = reuse_ == Reuse::untouched_first && std::ssize(pages_) < page_count_;
  while (lru_head_ != kNoPage && ((free_.empty() && !may_grow) || tree_.is_overgrown())) {
    evict(lru_head_);
  }
  if (free_.empty()) {
    free_.push_back(static_cast<PageId>(pages_.size()));
    pages_.emplace_back();
  }
  const PageId page = free_.back();
  free_.pop_back();
  pages_[page].refcount = 1;
  ++in_use_;
  return page;
}

void PagePool::retain(PageId page) {
  if (pages_[page].refcount++ > 0) return;
  leave_lru(page);
  ++in_use_;
}

void PagePool::release(PageId page) {
  Page& state = pages_[page];
  PLAIT_CHECK(state.refcount > 0);
  if (--state.refcount > 0) return;
  --in_use_;
  if (state.node == kNoNode) {
    free_.push_back(page);
    return;
  }
  state.older = lru_tail_;
  state.newer = kNoPage;
  (lru_tail_ == kNoPage ? lru_head_ : pages_[lru_tail_].newer) = page;
  lru_tail_ = page;
}

void PagePool::publish(PageId page, NodeId node, int group) {
  const PageId existing = tree_.page(node, group);
  if (existing != kNoPage && pages_[existing].refcount > 0) return;
  tree_.retain(node);
  // A cached page with the same contents is replaced. It is older than the pages that will follow
  // this one, so it would be evicted before them and leave them unreachable.
  if (existing != kNoPage) evict(existing);
  tree_.page(node, group) = page;
  pages_[page].node = node;
  pages_[page].group = group;
}

void PagePool::unpublish(PageId page) {
  Page& state = pages_[page];
  if (state.node == kNoNode) return;
  tree_.page(state.node, state.group) = kNoPage;
  tree_.release(state.node);
  state.node = kNoNode;
}

void PagePool::leave_lru(PageId page) {
  const Page& state = pages_[page];
  (state.older == kNoPage ? lru_head_ : pages_[state.older].newer) = state.newer;
  (state.newer == kNoPage ? lru_tail_ : pages_[state.newer].older) = state.older;
}

void PagePool::evict(PageId page) {
  leave_lru(page);
  unpublish(page);
  free_.push_back(page);
}

}  // namespace plait::kv
