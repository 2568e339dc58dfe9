#include "kv/cached_prefix.h"

#include <algorithm>
#include <functional>

namespace plait::kv {

CachedPrefix::CachedPrefix(Cache& cache, const PrefixKey& key, std::span<const TokenId> tokens)
    : cache_(cache), images_(key.images) {
  nodes_.reserve(tokens.size() / kPageTokens + 1);
  nodes_.push_back(cache_.tree_.retain_root(key));
  for (; tokens.size() >= kPageTokens; tokens = tokens.subspan(kPageTokens)) {
    nodes_.push_back(cache_.tree_.descend(nodes_.back(), tokens.first<kPageTokens>(),
                                          runs_starting_in(images_, blocks())));
  }
}

// The last block goes first, so that LRU eviction shortens the prefix from its end.
CachedPrefix::~CachedPrefix() {
  std::ranges::sort(held_, std::greater(), &PrefixPage::block);
  for (const PrefixPage page : held_) pool_of(page.group).release(find(page));
  cache_.tree_.release(nodes_.back());
}

PageId CachedPrefix::find(PrefixPage page) const {
  return cache_.tree_.page(nodes_[page.block + 1], page.group);
}

std::vector<PrefixPage> CachedPrefix::by_worth() const {
  std::vector<PrefixPage> pages;
  const auto list = [&](bool is_ascending, const auto& is_listed) {
    for (int step = 0; step < blocks(); ++step) {
      for (int group = 0; group < groups(); ++group) {
        const PrefixPage page{is_ascending ? step : blocks() - 1 - step, group};
        if (find(page) != kNoPage && is_listed(page)) pages.push_back(page);
      }
    }
  };
  const auto is_full = [&](PrefixPage page) {
    return !is_snapshot(page.group) && cache_.windows_[page.group].size == 0;
  };
  // The same prompt again computes its last token, and so may resume one block early.
  const auto is_at_end = [&](PrefixPage page) {
    return is_snapshot(page.group) || is_visible(page, blocks() - 1);
  };
  list(false, [&](PrefixPage page) { return !is_full(page) && is_at_end(page); });
  list(true, is_full);
  list(false, [&](PrefixPage page) { return !is_full(page) && !is_at_end(page); });
  return pages;
}

std::vector<PrefixPage> CachedPrefix::for_longest_hit(const std::vector<bool>& is_stored) const {
  const auto has = [&](int block, int group) {
    return is_stored[size_t{1} * block * groups() + group] || find({block, group}) != kNoPage;
  };
  const auto reaches = [](int /*block*/) { return true; };
  const int end = cache_.longest_hit(0, blocks(), images_, reaches, has).blocks;
  std::vector<PrefixPage> pages;
  for (int block = 0; block < end; ++block) {
    for (int group = 0; group < cache_.group_count(); ++group) {
      if (is_visible({block, group}, end)) pages.push_back({block, group});
    }
  }
  if (end > 0 && cache_.states_) pages.push_back({end - 1, cache_.group_count()});
  return pages;
}

void CachedPrefix::hold(std::span<const PrefixPage> pages) {
  for (const PrefixPage page : pages) {
    if (find(page) == kNoPage) continue;
    held_.push_back(page);
    pool_of(page.group).retain(find(page));
  }
}

PageId CachedPrefix::add(PrefixPage page) {
  PagePool& pool = pool_of(page.group);
  if (pool.available() == 0) return kNoPage;
  held_.push_back(page);
  const PageId id = pool.allocate();
  pool.publish(id, nodes_[page.block + 1], page.group);
  return id;
}

bool CachedPrefix::is_visible(PrefixPage page, int end_block) const {
  return cache_.is_visible(page.group, page.block, end_block * kPageTokens);
}

PagePool& CachedPrefix::pool_of(int group) const {
  return is_snapshot(group) ? cache_.states_->pool() : cache_.pool_;
}

}  // namespace plait::kv
