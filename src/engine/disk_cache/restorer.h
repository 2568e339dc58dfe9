// Reads prefixes back from disk into the prefix cache, for sequences that have just been admitted.
//
// Such a sequence has its slot, and room for its pages, but sits out the steps. The disk's thread
// finds which entries there are, and then reads them a buffer at a time. They are copied in between
// steps, and the sequence then finds them like any other cached prefix.
#pragma once
#include <memory>
#include <vector>

#include "base/arena.h"
#include "engine/disk_cache/disk_task.h"
#include "engine/disk_cache/page_store.h"
#include "scheduler/scheduler.h"

namespace plait::engine {

class Restorer {
 public:
  explicit Restorer(const PageStore& store);

  // Call it between steps. It waits for the disk until `deadline` at most.
  void advance(scheduler::Scheduler& scheduler, DiskTask::Time deadline);
  void forget_sequences() { restores_.clear(); }  // Call it when the scheduler is replaced.

 private:
  struct Restore {
    scheduler::SampleId sample;
    int groups;
    BlockHashes hashes;
    // This is [block][group]. It is set for an entry that is on disk and has not been read. Until
    // the lookup, it is set for each page that memory lacks.
    std::vector<bool> is_unread;
    int unread = 0;

    std::vector<bool>::reference unread_at(kv::PrefixPage page) {
      return is_unread[size_t{1} * page.block * groups + page.group];
    }
  };

  const scheduler::Sequence* sequence_of(const scheduler::Scheduler& scheduler,
                                         const std::shared_ptr<Restore>& restore) const;
  void start_task(scheduler::Scheduler& scheduler);
  void choose_reads(scheduler::Scheduler& scheduler);
  void add_restore(scheduler::Scheduler& scheduler, const scheduler::Sequence& sequence);
  void finish_task(scheduler::Scheduler& scheduler);
  void give_up(scheduler::Scheduler& scheduler);

  // The disk's thread runs these two.
  void look_up(Restore& restore) const;
  void read_entries();

  const PageStore& store_;
  Arena buffer_;
  bool has_warned_ = false;
  std::vector<std::shared_ptr<Restore>> restores_;

  // The task has these.
  std::vector<std::shared_ptr<Restore>> lookups_;
  std::shared_ptr<Restore> reading_;
  std::vector<StagedPage> reads_;
  DiskTask task_;
};

}  // namespace plait::engine
