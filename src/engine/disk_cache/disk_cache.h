// The prefix cache on disk. docs/prefix-cache.md describes it for users.
#pragma once
#include <utility>

#include "engine/disk_cache/restorer.h"
#include "engine/disk_cache/saver.h"

namespace plait::engine {

// Only the loop's thread may use it. No fault of the disk reaches a request.
class DiskCache {
 public:
  // The main memory that it takes. The sizes are those of a saved page and state.
  static std::int64_t memory_bytes(const program::CacheLayout& layout,
                                   const backend::Capacity& capacity, std::int64_t page_bytes,
                                   std::int64_t state_bytes);

  DiskCache(PageStore store, int context_tokens);

  // This serves as scheduler::Limits::on_prefix.
  void note(const kv::PrefixKey& key, std::span<const TokenId> tokens) { saver_.note(key, tokens); }
  bool is_saving() const { return saver_.has_work(); }

  // Call it before each plan(), and while is_saving(). It takes a fraction of `step_seconds` from
  // sequences that could run.
  void advance(scheduler::Scheduler& scheduler, double step_seconds);
  void forget_sequences() { restorer_.forget_sequences(); }
  // Saves all that is noted, and what the running sequences have computed.
  void flush(scheduler::Scheduler& scheduler);

 private:
  PageStore store_;
  Saver saver_;
  Restorer restorer_;
};

}  // namespace plait::engine
