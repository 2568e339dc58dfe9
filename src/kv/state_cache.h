// The states of recurrent layers: one for each open sequence, and snapshots in those left over.
//
// A recurrent layer, such as a gated delta rule or a convolution, folds all earlier tokens into one
// fixed-size state. Unlike a KV cache, that cannot be cut back to a shorter prefix, yet rejected
// drafts, forks and prefix caching all need to go back. Two things make it possible:
//
// - A state is a checkpoint at the start of its current block of 16 positions, plus a journal of
//   the tokens since (see backend::StateSpan). So it can roll back to any position of that block.
// - A state is therefore also a snapshot at that block boundary. Snapshots are published in the
//   prefix tree as if they were the pages of one more cache group, so they have the same refcounts,
//   copy-on-write and LRU eviction. A prefix cache hit needs one.
//
// A state is as large as a hundred pages or more, so at a boundary it normally moves on in place.
// The sequence continues in a second state only if drafts cross the boundary, or if the snapshot is
// worth keeping. After the step, it holds one state again.
#pragma once
#include <array>
#include <span>
#include <vector>

#include "backend/backend.h"
#include "kv/page_pool.h"
#include "kv/prefix_tree.h"

namespace plait::kv {

// Drafts may be rolled back after they have been computed, and known tokens never are.
enum class TokenKind { known, drafts };

inline constexpr size_t kMaxBreakpoints = 2;

// One sequence's references to states.
struct States {
  std::vector<backend::StateSpan> spans;  // Between steps there is one, or none at position 0.
  std::array<int, 3> wanted_snapshots{};  // These are block boundaries ahead, or 0 for none.
  // Later requests will go on from these boundaries, so their snapshots come before all others.
  std::array<int, kMaxBreakpoints> breakpoints{};
};

// Every open sequence has a claim to one state, so known tokens always find one if no more are open
// than there are states. Drafts and new snapshots get only unclaimed states.
//
// `path` is the tree's node for each block boundary that the sequence has published, from 0.
class StateCache {
 public:
  // Snapshots are published in the tree as the pages of `group`.
  StateCache(PrefixTree& tree, int group, int count, Reuse reuse);

  void open() { ++claims_; }
  void fork(const States& parent, States& child);
  // Before close(), it serves a chat's next turn or resuming after a preemption.
  void leave_snapshot(const States& states, std::span<const NodeId> path);
  void close(States& states);

  bool has_snapshot(NodeId node) const { return tree_.page(node, group_) != kNoPage; }
  // Moves on to the snapshot at the end of the path.
  void resume(States& states, std::span<const NodeId> path);

  // Keeps the snapshots at the breakpoints from being the next that are evicted.
  void refresh(const States& states, std::span<const NodeId> path);

  int appendable(const States& states, int length, int count, TokenKind kind) const;
  void append(States& states, int length, int count, TokenKind kind,
              std::vector<backend::PageCopy>& copies);
  // Ends a step. It publishes the wanted snapshots, and keeps only the state at the end of the
  // path.
  void settle(States& states, std::span<const NodeId> path);

  int in_use() const { return pool_.in_use(); }
  int unclaimed() const;
  PagePool& pool() { return pool_; }

 private:
  bool keeps_snapshot(const States& states) const;
  void publish(const backend::StateSpan& span, std::span<const NodeId> path);
  void release_all(States& states);

  PrefixTree& tree_;
  int group_;
  int count_;
  PagePool pool_;
  int claims_ = 0;  // An open sequence has one, and one more for each span after its first.
};

}  // namespace plait::kv
