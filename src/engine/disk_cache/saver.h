// Writes prefixes to disk, behind the steps.
//
// A prefix is only noted at first, and pins no page. The disk's thread then marks its entries as
// used, and so finds those that are missing. Their pages are copied out between steps, a buffer at
// a time, if the cache still has them. So the disk keeps what is in use, even if memory serves it.
#pragma once
#include <deque>
#include <span>
#include <string>
#include <vector>

#include "base/arena.h"
#include "engine/disk_cache/disk_task.h"
#include "engine/disk_cache/page_store.h"

namespace plait::engine {

class Saver {
 public:
  // What it takes besides its buffer.
  static std::int64_t memory_bytes(const program::CacheLayout& layout, int context_tokens);

  Saver(const PageStore& store, int context_tokens);

  void note(const kv::PrefixKey& key, std::span<const TokenId> tokens);
  // Whether advance() still has to be called. The last write ends by itself.
  bool has_work() const { return !noted_.empty() || !checking_.empty() || !missing_.empty(); }

  // Call it between steps. It waits for the disk until `deadline` at most. If `is_urgent` is false,
  // it waits only while it has pages to copy.
  void advance(kv::Cache& cache, DiskTask::Time deadline, bool is_urgent);
  void flush(kv::Cache& cache);  // Writes all that is noted, unless the disk stops answering.

 private:
  struct Page {
    kv::PrefixPage place;
    kv::UseTime used;
  };

  struct Prefix {
    std::string salt;
    std::vector<kv::ImageRun> images;
    bool long_rope;
    int adapter;
    std::vector<TokenId> tokens;
    std::vector<Page> pages;  // These are still to be saved. The last goes first.

    kv::PrefixKey key() const { return {salt, long_rope, adapter, images}; }
    std::int64_t weight() const;  // About how many tokens take as much memory.
  };

  void start_guarded(std::function<void()> work);
  void finish_task();
  void start_task(kv::Cache& cache);
  void copy_missing(kv::Cache& cache);
  void list_pages(kv::Cache& cache, Prefix& prefix) const;
  void keep_only_missing();
  void drop_front(std::deque<Prefix>& prefixes);

  const PageStore& store_;
  std::int64_t max_weight_;
  std::int64_t weight_ = 0;
  Arena buffer_;
  std::deque<Prefix> noted_;
  std::deque<Prefix> missing_;

  // The task has these.
  std::deque<Prefix> checking_;
  std::vector<kv::EntryFolder::Entry> entries_;
  bool has_failed_ = false;
  bool has_warned_ = false;
  DiskTask task_;
};

}  // namespace plait::engine
