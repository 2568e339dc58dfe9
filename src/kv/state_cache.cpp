#include "kv/state_cache.h"

#include <algorithm>

#include "base/error.h"

namespace plait::kv {
namespace {

int last_block_of(std::span<const NodeId> path) { return static_cast<int>(path.size()) - 1; }

bool is_breakpoint(const States& states, int block) {
  return block > 0 && std::ranges::count(states.breakpoints, block) > 0;
}

bool is_wanted(const States& states, int block) {
  return is_breakpoint(states, block) ||
         (block > 0 && std::ranges::count(states.wanted_snapshots, block) > 0);
}

}  // namespace

StateCache::StateCache(PrefixTree& tree, int group, int count, Reuse reuse)
    : tree_(tree), group_(group), count_(count), pool_(tree, count, reuse) {
  PLAIT_CHECK(count > 0);
}

void StateCache::fork(const States& parent, States& child) {
  open();
  child.spans.push_back(parent.spans.back());
  pool_.retain(child.spans.back().state);
}

void StateCache::leave_snapshot(const States& states, std::span<const NodeId> path) {
  if (!states.spans.empty()) publish(states.spans.front(), path);
}

void StateCache::close(States& states) {
  release_all(states);
  states.wanted_snapshots = {};
  states.breakpoints = {};
  --claims_;
}

void StateCache::resume(States& states, std::span<const NodeId> path) {
  release_all(states);
  states.spans.push_back({last_block_of(path), tree_.page(path.back(), group_)});
  pool_.retain(states.spans.back().state);
}

void StateCache::refresh(const States& states, std::span<const NodeId> path) {
  for (const int block : states.breakpoints) {
    if (block == 0 || block > last_block_of(path) || !has_snapshot(path[block])) continue;
    const PageId state = tree_.page(path[block], group_);
    pool_.retain(state);
    pool_.release(state);
  }
}

int StateCache::appendable(const States& states, int length, int count, TokenKind kind) const {
  const bool has_its_own = !states.spans.empty() && !pool_.is_shared(states.spans.back().state);
  if (!has_its_own && pool_.available() == 0) return 0;
  if (kind == TokenKind::known) return count;
  // Drafts need a state for each boundary that they reach. A block's last token already writes the
  // next block's state, hence the 1.
  return std::min(count, (1 + unclaimed()) * kPageTokens - 1 - length % kPageTokens);
}

void StateCache::append(States& states, int length, int count, TokenKind kind,
                        std::vector<backend::PageCopy>& copies) {
  std::vector<backend::StateSpan>& spans = states.spans;
  if (spans.empty()) {
    spans.push_back({0, pool_.allocate()});
  } else if (pool_.is_shared(spans.back().state)) {
    copies.push_back({.from = spans.back().state, .to = pool_.allocate()});
    pool_.release(spans.back().state);
    spans.back().state = copies.back().to;
  }
  for (int block = length / kPageTokens + 1; block <= (length + count) / kPageTokens; ++block) {
    if (kind == TokenKind::drafts || keeps_snapshot(states)) {
      spans.push_back({block, pool_.allocate()});
      ++claims_;
    } else {
      pool_.unpublish(spans.back().state);
      spans.back().last_block = block;
    }
  }
}

// Unlike a page, a snapshot is published only after its step. A step makes its copies before it
// computes, so a sequence that resumed from it in the same step would copy stale contents.
void StateCache::settle(States& states, std::span<const NodeId> path) {
  if (states.spans.empty()) return;
  const int block = last_block_of(path);
  for (const backend::StateSpan& span : states.spans) {
    if (is_wanted(states, span.last_block)) publish(span, path);
    if (span.last_block == block) continue;
    pool_.release(span.state);
    --claims_;
  }
  std::erase_if(states.spans, [&](const auto& span) { return span.last_block != block; });
  PLAIT_CHECK(states.spans.size() == 1);  // Only drafts were rolled back.
  std::ranges::replace_if(
      states.wanted_snapshots, [&](int wanted) { return wanted <= block; }, 0);
}

int StateCache::unclaimed() const { return std::max(count_ - claims_, 0); }

// Whether to leave the current state behind at its boundary. Each breakpoint has a state set aside.
bool StateCache::keeps_snapshot(const States& states) const {
  const backend::StateSpan& current = states.spans.back();
  if (is_breakpoint(states, current.last_block)) return unclaimed() > 0;
  const auto set_aside = std::ranges::count_if(states.breakpoints, [&](int block) {
    return block > 0 &&
           std::ranges::count(states.spans, block, &backend::StateSpan::last_block) == 0;
  });
  return (pool_.is_published(current.state) || is_wanted(states, current.last_block)) &&
         unclaimed() > set_aside;
}

void StateCache::publish(const backend::StateSpan& span, std::span<const NodeId> path) {
  if (span.last_block == 0 || span.last_block > last_block_of(path)) return;
  pool_.publish(span.state, path[span.last_block], group_);
}

void StateCache::release_all(States& states) {
  for (const backend::StateSpan& span : states.spans) pool_.release(span.state);
  claims_ -= std::max(static_cast<int>(states.spans.size()) - 1, 0);
  states.spans.clear();
}

}  // namespace plait::kv
