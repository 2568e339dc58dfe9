// The page tables of sequences, shared copy on write and through the prefix cache.
#pragma once
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "backend/backend.h"
#include "base/types.h"
#include "kv/page_pool.h"
#include "kv/state_cache.h"
#include "program/program.h"

namespace plait::kv {

// One sequence's shares of pages and states, from Cache::open() or fork() until close(). It can
// then be opened again, and keeps its storage.
class BlockTables {
 public:
  BlockTables() = default;
  BlockTables(BlockTables&&) = default;  // No copies, so that every share is counted.

  bool is_open() const { return !path_.empty(); }
  int length() const { return length_; }  // Positions that are stored, or will be by this step.
  std::span<const std::vector<PageId>> groups() const { return groups_; }
  std::span<const backend::StateSpan> states() const { return states_.spans; }

 private:
  friend class Cache;

  int published_blocks() const { return static_cast<int>(path_.size()) - 1; }

  std::vector<std::vector<PageId>> groups_;
  States states_;
  std::vector<NodeId> path_;  // The root, then each published block. The last one is held.
  int length_ = 0;
};

// `tokens` always means a sequence's tokens from position 0, and never includes drafts.
class Cache {
 public:
  // Only a recurrent layout has a use for states.
  Cache(const program::CacheLayout& layout, int page_count, int state_count, Reuse reuse);
  Cache(const Cache&) = delete;
  Cache& operator=(const Cache&) = delete;

  void open(BlockTables& tables, std::string_view salt);
  void fork(const BlockTables& parent, BlockTables& child);
  void close(BlockTables& tables);

  // Moves on to the furthest page boundary within `tokens` that cached pages can serve, if any.
  // A recurrent layout also needs a snapshot there.
  void skip_cached(BlockTables& tables, std::span<const TokenId> tokens);

  // The pages that append() would take.
  int pages_to_append(const BlockTables& tables, int count) const;
  // How many more pages it must hold at once to get `count` further, in the smallest steps.
  int pages_to_advance(const BlockTables& tables, int count) const;
  // How many of `count` positions can be appended while leaving `kept_pages` available.
  int appendable(const BlockTables& tables, int count, TokenKind kind = TokenKind::known,
                 int kept_pages = 0) const;
  // Makes `count` more positions writable. Adds the copies that this takes to the batch.
  void append(BlockTables& tables, int count, TokenKind kind, backend::Batch& batch);

  // Lets others find the full pages of `tokens`, even those that this step has yet to write.
  void publish(BlockTables& tables, std::span<const TokenId> tokens);
  // After a step: drops positions past `tokens`, publishes, and lets go of pages behind windows.
  void settle(BlockTables& tables, std::span<const TokenId> tokens);

  // Whether both have published the same prefix.
  static bool at_same_prefix(const BlockTables& one, const BlockTables& other) {
    return one.path_.back() == other.path_.back();
  }

  // The positions to compute again, at worst, if it were closed while the others stay open.
  int unshared_positions(const BlockTables& tables) const;

  int pages_in_use() const { return pool_.in_use(); }
  int pages_available() const { return pool_.available(); }  // Cached ones included.
  int states_in_use() const { return states_ ? states_->in_use() : 0; }

 private:
  // In blocks.
  struct Hit {
    int whole;
    int of_pages;  // Further, if snapshots are lacking.
  };

  int group_count() const { return static_cast<int>(windows_.size()); }
  int first_visible_block(int group, int position) const;
  bool must_copy_last_page(const BlockTables& tables, int group) const;
  Hit longest_hit(const BlockTables& tables, std::span<const TokenId> tokens);
  void drop_page(BlockTables& tables, int group, int block);
  void drop_blocks_from(BlockTables& tables, int first_block);
  void slide_windows(BlockTables& tables);

  std::vector<int> windows_;
  PrefixTree tree_;
  PagePool pool_;
  std::optional<StateCache> states_;
  std::vector<int> last_missing_block_;  // Scratch for longest_hit(), by group.
};

}  // namespace plait::kv
