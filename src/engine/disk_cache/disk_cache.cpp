#include "engine/disk_cache/disk_cache.h"

#include <algorithm>

namespace plait::engine {
namespace {

// With nothing to compute, a wait holds up only new requests and other models' steps.
constexpr double kIdleWaitSeconds = 0.003;
constexpr double kLookupSeconds = 0.001;  // A sequence that finds nothing then misses no step.

DiskTask::Time in_seconds(double seconds) {
  return DiskTask::Time::clock::now() + std::chrono::duration_cast<DiskTask::Time::duration>(
                                            std::chrono::duration<double>(seconds));
}

}  // namespace

std::int64_t DiskCache::memory_bytes(const program::CacheLayout& layout,
                                     const backend::Capacity& capacity, std::int64_t page_bytes,
                                     std::int64_t state_bytes) {
  constexpr std::int64_t kTaskBytes = 1 << 20;  // Two threads, and their lists of pages.
  const std::int64_t hashes = std::int64_t{sizeof(WideHash)} * capacity.pages;
  return 2 * PageStore::buffer_bytes(capacity, page_bytes, state_bytes) +
         Saver::memory_bytes(layout, capacity.context_tokens) + hashes + kTaskBytes;
}

DiskCache::DiskCache(PageStore store, int context_tokens)
    : store_(std::move(store)), saver_(store_, context_tokens), restorer_(store_) {}

// Restoring may lengthen a step as much as the prefill that it replaces always may. Nobody waits
// for saving, so that gets less. It goes first, since restoring evicts pages.
void DiskCache::advance(scheduler::Scheduler& scheduler, double step_seconds) {
  const bool is_idle = scheduler.idle();
  saver_.advance(scheduler.cache(), in_seconds(is_idle ? kIdleWaitSeconds : step_seconds / 8),
                 is_idle);
  if (is_idle) return;
  scheduler.admit_early();
  const bool all_wait =
      std::ranges::all_of(scheduler.running(), &scheduler::Sequence::is_restoring);
  restorer_.advance(scheduler, in_seconds(all_wait ? kIdleWaitSeconds
                                                   : std::max(step_seconds / 2, kLookupSeconds)));
}

void DiskCache::flush(scheduler::Scheduler& scheduler) {
  while (!scheduler.running().empty())
    scheduler.cancel(scheduler.running().front()->sample.request);
  saver_.flush(scheduler.cache());
}

}  // namespace plait::engine
