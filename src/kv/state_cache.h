// The states of recurrent layers: one for each open sequence, and snapshots in those left over.
//
// A state can go back to any position of its current block of 16 (see backend::StateSpan), so it
// is also a snapshot at that block's start. It moves on to the next block in place, unless drafts
// may have to be taken back across the boundary or the snapshot is worth keeping.
#pragma once
#include <array>
#include <span>
#include <vector>

#include "backend/backend.h"
#include "kv/page_pool.h"
#include "kv/prefix_tree.h"

namespace plait::kv {

// Whether positions may be taken back after they have been computed.
enum class TokenKind { known, drafts };

// One sequence's shares.
struct States {
  std::vector<backend::StateSpan> spans;  // Once settled, there is one, or none at position 0.
  std::array<int, 2> wanted_snapshots{};  // Blocks yet to be reached. 0 for none.
};

// Every open sequence has a claim to one state, so known tokens always find one if no more are open
// than there are states. Drafts and new snapshots make do with what is unclaimed.
//
// `path` is the tree's node for each block boundary that the sequence has published, from 0.
class StateCache {
 public:
  // Snapshots are listed in the tree as the pages of `group`.
  StateCache(PrefixTree& tree, int group, int count, Reuse reuse);

  void open() { ++claims_; }
  void fork(const States& parent, States& child);
  // Leaves a snapshot behind, for the next turn of a chat or for the end of a preemption.
  void close(States& states, std::span<const NodeId> path);

  bool has_snapshot(NodeId node) const { return tree_.page(node, group_) != kNoPage; }
  // Moves on to the snapshot at the end of the path.
  void resume(States& states, std::span<const NodeId> path);

  int appendable(const States& states, int length, int count, TokenKind kind) const;
  void append(States& states, int length, int count, TokenKind kind,
              std::vector<backend::PageCopy>& copies);
  // After a step: keeps the state for the end of the path alone, and lists wanted snapshots.
  void settle(States& states, std::span<const NodeId> path);

  int in_use() const { return pool_.in_use(); }

 private:
  int unclaimed() const;
  bool is_worth_keeping(const States& states) const;
  void list(const backend::StateSpan& span, std::span<const NodeId> path);
  void release_all(States& states);

  PrefixTree& tree_;
  int group_;
  int count_;
  PagePool pool_;
  int claims_ = 0;  // One for each open sequence, and for each of its spans after the first.
};

}  // namespace plait::kv
