#include "kv/cache.h"

#include <algorithm>

#include "base/error.h"
#include "kv/sizing.h"

namespace plait::kv {
namespace {

int blocks_of(int positions) { return ceil_div(positions, kPageTokens); }

int full_blocks_of(std::span<const TokenId> tokens) {
  return static_cast<int>(tokens.size() / kPageTokens);
}

Block block_at(std::span<const TokenId> tokens, int block) {
  return tokens.subspan(size_t{kPageTokens} * block).first<kPageTokens>();
}

std::vector<program::Window> windows_of(const program::CacheLayout& layout) {
  std::vector<program::Window> windows;
  for (const program::CacheGroup& group : layout.groups) windows.push_back(group.window);
  return windows;
}

}  // namespace

Cache::Cache(const program::CacheLayout& layout, int page_count, int state_count, Reuse reuse)
    : windows_(windows_of(layout)),
      tree_(group_count() + layout.is_recurrent(), page_count),
      pool_(tree_, page_count, reuse) {
  PLAIT_CHECK(!windows_.empty());
  if (layout.is_recurrent()) states_.emplace(tree_, group_count(), state_count, reuse);
}

void Cache::open(BlockTables& tables, const PrefixKey& key) {
  PLAIT_CHECK(!tables.is_open());
  tables.groups_.resize(windows_.size());
  tables.path_.push_back(tree_.retain_root(key));
  tables.long_rope_ = key.long_rope;
  tables.adapter_ = key.adapter;
  tables.images_ = key.images;
  if (states_) states_->open();
}

void Cache::fork(const BlockTables& parent, BlockTables& child) {
  PLAIT_CHECK(!child.is_open());
  child.groups_ = parent.groups_;
  child.path_ = parent.path_;
  child.length_ = parent.length_;
  child.long_rope_ = parent.long_rope_;
  child.adapter_ = parent.adapter_;
  child.images_ = parent.images_;
  tree_.retain(child.path_.back());
  if (states_) states_->fork(parent.states_, child.states_);
  for (const auto& table : child.groups_) {
    for (const PageId page : table) {
      if (page != kNoPage) pool_.retain(page);
    }
  }
}

void Cache::close(BlockTables& tables) {
  if (states_) states_->leave_snapshot(tables.states_, tables.path_);
  discard(tables);
}

void Cache::branch(const BlockTables& parent, BlockTables& child) {
  fork(parent, child);
  child.states_.wanted_snapshots = parent.states_.wanted_snapshots;
  child.states_.breakpoints = parent.states_.breakpoints;
}

void Cache::discard(BlockTables& tables) {
  drop_blocks_from(tables, 0);
  if (states_) states_->close(tables.states_);
  tree_.release(tables.path_.back());
  tables.path_.clear();
  tables.length_ = 0;
}

bool Cache::can_branch(const BlockTables& parent, int count, int kept_pages,
                       int kept_states) const {
  const int blocks = blocks_of(parent.length_ + count) - parent.length_ / kPageTokens;
  return blocks * group_count() + kept_pages <= pool_.available() &&
         (!states_ || 1 + states_to_append(parent, count) + kept_states <= states_->unclaimed());
}

void Cache::skip_cached(BlockTables& tables, std::span<const TokenId> tokens,
                        std::span<const int> breakpoints) {
  const int first = tables.published_blocks();
  PLAIT_CHECK(first == tables.length_ / kPageTokens);
  const Hit hit = longest_hit(tables, tokens);
  const int end = hit.blocks;
  if (end == first) return choose_snapshots(tables, tokens, breakpoints, hit.page_blocks);
  drop_blocks_from(tables, first);
  tables.length_ = end * kPageTokens;
  slide_windows(tables);
  for (int block = first; block < end; ++block) {
    const NodeId node = descend(tables, tokens, block);
    for (int group = 0; group < group_count(); ++group) {
      const bool visible = is_visible(group, block, tables.length_);
      const PageId page = visible ? tree_.page(node, group) : kNoPage;
      if (visible) pool_.retain(page);
      tables.groups_[group].push_back(page);
    }
  }
  if (states_) states_->resume(tables.states_, tables.path_);
  choose_snapshots(tables, tokens, breakpoints, hit.page_blocks);
}

// Snapshots are wanted where later requests are likeliest to resume: where this text diverges from
// a cached one, at its breakpoints or else its end, and where its last image ends.
void Cache::choose_snapshots(BlockTables& tables, std::span<const TokenId> tokens,
                             std::span<const int> breakpoints, int page_blocks) {
  if (!states_) return;
  States& states = tables.states_;
  const int reached = tables.published_blocks();
  const auto if_ahead = [&](int block) { return block > reached ? block : 0; };
  const int after_images = tables.images_.empty() ? 0 : tables.images_.back().end() / kPageTokens;
  states.wanted_snapshots = {if_ahead(page_blocks),
                             breakpoints.empty() ? if_ahead(full_blocks_of(tokens)) : 0,
                             if_ahead(after_images)};
  states.breakpoints = {};
  for (size_t index = 0; index < breakpoints.size(); ++index) {
    int block = std::clamp(breakpoints[index] / kPageTokens, 0, full_blocks_of(tokens));
    // For one that is behind, the nearest snapshot that an earlier request left will do.
    while (block > 0 && block < reached && !states_->has_snapshot(tables.path_[block])) --block;
    if (std::ranges::count(states.breakpoints, block) == 0) states.breakpoints.at(index) = block;
  }
}

Cache::Hit Cache::longest_hit(const BlockTables& tables, std::span<const TokenId> tokens) {
  NodeId node = tables.path_.back();
  const auto reaches = [&](int block) {
    node = tree_.find(node, block_at(tokens, block), runs_starting_in(tables.images_, block));
    return node != kNoNode;
  };
  const auto has = [&](int /*block*/, int group) { return tree_.page(node, group) != kNoPage; };
  return longest_hit(tables.published_blocks(), full_blocks_of(tokens), tables.images_, reaches,
                     has);
}

int Cache::pages_to_append(const BlockTables& tables, int count) const {
  int pages = (blocks_of(tables.length_ + count) - blocks_of(tables.length_)) * group_count();
  for (int group = 0; group < group_count(); ++group) pages += must_copy_last_page(tables, group);
  return pages;
}

int Cache::pages_to_advance(const BlockTables& tables, int count, int min_step) const {
  const int blocks = blocks_of(tables.length_);
  int pages = 0;
  for (int group = 0; group < group_count(); ++group) {
    const int held =
        blocks - std::max(first_visible_block(group, tables.length_) - sink_blocks(group), 0);
    pages += std::min(blocks_of(tables.length_ + count) - blocks,
                      visible_pages(windows_[group], min_step) - held) +
             must_copy_last_page(tables, group);
  }
  return pages;
}

int Cache::appendable(const BlockTables& tables, int count, TokenKind kind, int kept_pages) const {
  if (states_) count = states_->appendable(tables.states_, tables.length_, count, kind);
  const int usable = std::max(pool_.available() - kept_pages, 0);
  if (pages_to_append(tables, count) <= usable) return count;
  const int pages = usable - pages_to_append(tables, 0);
  if (pages < 0) return 0;
  return (blocks_of(tables.length_) + pages / group_count()) * kPageTokens - tables.length_;
}

void Cache::append(BlockTables& tables, int count, TokenKind kind, backend::Batch& batch) {
  if (states_) {
    states_->refresh(tables.states_, tables.path_);
    states_->append(tables.states_, tables.length_, count, kind, batch.state_copies);
  }
  const int blocks = blocks_of(tables.length_ + count);
  for (int group = 0; group < group_count(); ++group) {
    auto& table = tables.groups_[group];
    if (must_copy_last_page(tables, group)) {
      batch.copies.push_back({.from = table.back(), .to = pool_.allocate()});
      pool_.release(table.back());
      table.back() = batch.copies.back().to;
    }
    while (std::ssize(table) < blocks) table.push_back(pool_.allocate());
  }
  tables.length_ += count;
}

void Cache::publish(BlockTables& tables, std::span<const TokenId> tokens) {
  const int end = std::min(full_blocks_of(tokens), tables.length_ / kPageTokens);
  for (int block = tables.published_blocks(); block < end; ++block) {
    const NodeId node = descend(tables, tokens, block);
    for (int group = 0; group < group_count(); ++group) {
      pool_.publish(tables.groups_[group][block], node, group);
    }
  }
}

void Cache::settle(BlockTables& tables, std::span<const TokenId> tokens) {
  if (std::ssize(tokens) < tables.length_) {
    PLAIT_CHECK(full_blocks_of(tokens) >= tables.published_blocks());
    tables.length_ = static_cast<int>(tokens.size());
    drop_blocks_from(tables, blocks_of(tables.length_));
  }
  publish(tables, tokens);
  slide_windows(tables);
  if (states_) states_->settle(tables.states_, tables.path_);
}

int Cache::unshared_positions(const BlockTables& tables) const {
  if (states_) return tables.length_;  // No snapshot is sure to last.
  int shared_blocks = blocks_of(tables.length_);
  for (const auto& table : tables.groups_) {
    int end = static_cast<int>(table.size());
    while (end > 0 && table[end - 1] != kNoPage && !pool_.is_shared(table[end - 1])) --end;
    // Pages behind a window are gone, and only starting over can recompute them.
    shared_blocks = std::min(shared_blocks, end > 0 && table[end - 1] != kNoPage ? end : 0);
  }
  return std::max(tables.length_ - shared_blocks * kPageTokens, 0);
}

int Cache::sink_blocks(int group) const { return blocks_of(windows_[group].sink_tokens); }

int Cache::first_visible_block(int group, int position) const {
  return windows_[group].first_visible(position) / kPageTokens;
}

// Adds the block's node to the path.
NodeId Cache::descend(BlockTables& tables, std::span<const TokenId> tokens, int block) {
  return tables.path_.emplace_back(tree_.descend(tables.path_.back(), block_at(tokens, block),
                                                 runs_starting_in(tables.images_, block)));
}

bool Cache::must_copy_last_page(const BlockTables& tables, int group) const {
  return tables.length_ % kPageTokens != 0 && pool_.is_shared(tables.groups_[group].back());
}

void Cache::drop_page(BlockTables& tables, int group, int block) {
  PageId& page = tables.groups_[group][block];
  if (page == kNoPage) return;
  // Another page with the same contents may have been published in its place, and evicted since.
  if (block < tables.published_blocks()) pool_.publish(page, tables.path_[block + 1], group);
  pool_.release(page);
  page = kNoPage;
}

// The last block goes first, so that LRU eviction shortens a cached prefix from its end.
void Cache::drop_blocks_from(BlockTables& tables, int first_block) {
  for (int block = static_cast<int>(tables.groups_[0].size()) - 1; block >= first_block; --block) {
    for (int group = 0; group < group_count(); ++group) {
      drop_page(tables, group, block);
      tables.groups_[group].pop_back();
    }
  }
}

void Cache::slide_windows(BlockTables& tables) {
  for (int group = 0; group < group_count(); ++group) {
    const auto& table = tables.groups_[group];
    const int end =
        std::min(first_visible_block(group, tables.length_), static_cast<int>(table.size()));
    int block = end;
    while (block > sink_blocks(group) && table[block - 1] != kNoPage) --block;
    for (; block < end; ++block) drop_page(tables, group, block);
  }
}

}  // namespace plait::kv
