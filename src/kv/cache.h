// The paged KV cache: each sequence's block tables, which share pages by copy-on-write and through
// the prefix cache.
//
// This is the bookkeeping of paged attention (Kwon et al., "Efficient Memory Management for Large
// Language Model Serving with PagedAttention", 2023). A block is 16 positions of a sequence, and a
// page is the memory that holds one block's keys and values for one cache group. A block table maps
// a sequence's blocks to pages. Only ids are kept here, and the back end holds the bytes.
#pragma once
#include <optional>
#include <span>
#include <vector>

#include "backend/backend.h"
#include "base/types.h"
#include "kv/page_pool.h"
#include "kv/state_cache.h"
#include "program/program.h"

namespace plait::kv {

// One sequence's references to pages and states, from Cache::open() or fork() until close(). It can
// then be opened again, and keeps its storage.
class BlockTables {
 public:
  BlockTables() = default;
  BlockTables(BlockTables&&) = default;             // A copy would not be in the refcounts.
  BlockTables& operator=(BlockTables&&) = default;  // It must not be open.

  bool is_open() const { return !path_.empty(); }
  // The positions that are stored, or will be once the step has run.
  int length() const { return length_; }
  bool long_rope() const { return long_rope_; }
  std::span<const std::vector<PageId>> groups() const { return groups_; }
  // Describes the last `count` positions to a back end, but for any images among them.
  backend::Segment last_segment(int count) const {
    backend::Segment segment{length_ - count, count, groups_, states_.spans, long_rope_, adapter_};
    segment.rope_shift = rope_shift_at(images_, segment.first_position);
    return segment;
  }

 private:
  friend class Cache;

  int published_blocks() const { return static_cast<int>(path_.size()) - 1; }

  std::vector<std::vector<PageId>> groups_;  // Each cache group has one block table.
  States states_;
  // The key's root in the prefix tree, then the node of each published block. The last is retained.
  std::vector<NodeId> path_;
  int length_ = 0;
  bool long_rope_ = false;
  int adapter_ = backend::kNoAdapter;
  ImageRuns images_;
};

// `tokens` always means a sequence's tokens from position 0, and never includes drafts.
class Cache {
 public:
  // `state_count` matters only for a recurrent layout.
  Cache(const program::CacheLayout& layout, int page_count, int state_count, Reuse reuse);
  Cache(const Cache&) = delete;
  Cache& operator=(const Cache&) = delete;

  // The key's images must last until the tables and their forks are only to be closed.
  void open(BlockTables& tables, const PrefixKey& key);
  // The child shares all the pages of the parent. Whichever writes to one first copies it.
  void fork(const BlockTables& parent, BlockTables& child);
  void close(BlockTables& tables);

  // A branch of a draft tree is a fork that holds drafts for one step. Either it or its parent is
  // then discarded, and the other goes on as the sequence.
  void branch(const BlockTables& parent, BlockTables& child);
  void discard(BlockTables& tables);  // It closes them, and leaves no snapshot behind.
  // Whether a new branch could append `count` drafts, and leave so many pages and states.
  bool can_branch(const BlockTables& parent, int count, int kept_pages = 0,
                  int kept_states = 0) const;
  // The most states that append() would claim.
  static int states_to_append(const BlockTables& tables, int count) {
    return (tables.length_ % kPageTokens + count) / kPageTokens;
  }

  // Looks `tokens` up in the prefix cache, and moves on to the furthest block boundary that cached
  // pages can serve and that cuts no two-way run. A recurrent layout also needs a snapshot there,
  // and keeps one at each of `breakpoints`, which are lengths of `tokens`.
  void skip_cached(BlockTables& tables, std::span<const TokenId> tokens,
                   std::span<const int> breakpoints = {});

  // How many pages append() would allocate.
  int pages_to_append(const BlockTables& tables, int count) const;
  // How many more pages the sequence must hold at once to advance by `count` positions, if it goes
  // in steps of `min_step` and so frees the pages behind its windows as early as it can.
  int pages_to_advance(const BlockTables& tables, int count, int min_step = 1) const;
  // How many of `count` positions can be appended while leaving `kept_pages` available.
  int appendable(const BlockTables& tables, int count, TokenKind kind = TokenKind::known,
                 int kept_pages = 0) const;
  // Makes `count` more positions writable. Any copy-on-write goes into the batch.
  void append(BlockTables& tables, int count, TokenKind kind, backend::Batch& batch);

  // Puts the full pages of `tokens` in the prefix cache, even those that this step has yet to
  // write,
  // so that requests that arrive together compute a common prefix once.
  void publish(BlockTables& tables, std::span<const TokenId> tokens);
  // Ends a step. It rolls back the positions past `tokens`, publishes, and releases the pages that
  // have fallen behind a sliding window.
  void settle(BlockTables& tables, std::span<const TokenId> tokens);

  // Whether both have published the same prefix.
  static bool at_same_prefix(const BlockTables& one, const BlockTables& other) {
    return one.path_.back() == other.path_.back();
  }

  // The most positions that the sequence would have to recompute if it were closed, while the
  // others stayed open.
  int unshared_positions(const BlockTables& tables) const;

  int pages_in_use() const { return pool_.in_use(); }
  int pages_available() const { return pool_.available(); }  // Cached pages count.
  int states_in_use() const { return states_ ? states_->in_use() : 0; }

 private:
  friend class CachedPrefix;

  struct Hit {
    int blocks;       // The sequence can resume after this many blocks.
    int page_blocks;  // The pages reach this far, which is further if a snapshot is missing.
  };

  int group_count() const { return static_cast<int>(windows_.size()); }
  // A position sees the group's sink blocks, and those from the first visible one on.
  int sink_blocks(int group) const;
  int first_visible_block(int group, int position) const;
  bool is_visible(int group, int block, int position) const {
    return block < sink_blocks(group) || block >= first_visible_block(group, position);
  }
  NodeId descend(BlockTables& tables, std::span<const TokenId> tokens, int block);
  bool must_copy_last_page(const BlockTables& tables, int group) const;
  Hit longest_hit(const BlockTables& tables, std::span<const TokenId> tokens);
  // It asks reaches(block) for each block in turn, and if so has(block, group) for each group. The
  // group after the last is that of the snapshots.
  template <class Reaches, class Has>
  Hit longest_hit(int first_block, int end_block, ImageRuns images, const Reaches& reaches,
                  const Has& has);
  void choose_snapshots(BlockTables& tables, std::span<const TokenId> tokens,
                        std::span<const int> breakpoints, int page_blocks);
  void drop_page(BlockTables& tables, int group, int block);
  void drop_blocks_from(BlockTables& tables, int first_block);
  void slide_windows(BlockTables& tables);

  std::vector<program::Window> windows_;
  PrefixTree tree_;
  PagePool pool_;
  std::optional<StateCache> states_;
  std::vector<int> last_missing_block_;  // longest_hit() keeps one here for each group.
};

// A boundary is a hit if each group has every page that the next position can see.
template <class Reaches, class Has>
Cache::Hit Cache::longest_hit(int first_block, int end_block, ImageRuns images,
                              const Reaches& reaches, const Has& has) {
  Hit hit{first_block, 0};
  last_missing_block_.assign(windows_.size(), -1);
  for (int block = first_block; block < end_block && reaches(block); ++block) {
    const int length = (block + 1) * kPageTokens;
    bool served = uncut_length(images, length) == length;
    for (int group = 0; group < group_count(); ++group) {
      if (!has(block, group)) {
        if (block < sink_blocks(group)) return hit;
        last_missing_block_[group] = block;
      }
      served &= last_missing_block_[group] < first_visible_block(group, length);
    }
    if (served) hit.page_blocks = block + 1;
    if (served && (!states_ || has(block, group_count()))) hit.blocks = block + 1;
  }
  return hit;
}

}  // namespace plait::kv
