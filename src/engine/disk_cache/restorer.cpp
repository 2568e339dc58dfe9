#include "engine/disk_cache/restorer.h"

#include <algorithm>
#include <utility>

#include "base/log.h"

namespace plait::engine {
namespace {
using scheduler::Scheduler;
using scheduler::Sequence;

bool is_any_restoring(const Scheduler& scheduler) {
  return std::ranges::any_of(scheduler.running(), &Sequence::is_restoring);
}

kv::CachedPrefix prefix_of(Scheduler& scheduler, const Sequence& sequence) {
  return {scheduler.cache(), sequence.prefix_key(), scheduler.skippable_tokens(sequence)};
}

}  // namespace

Restorer::Restorer(const PageStore& store)
    : store_(store), buffer_(store.buffer_bytes(), "the prefix cache") {}

void Restorer::advance(Scheduler& scheduler, DiskTask::Time deadline) {
  while (is_any_restoring(scheduler)) {
    if (task_.is_started()) {
      if (!task_.ends_by(deadline)) {
        if (deadline > task_.overdue_at()) give_up(scheduler);
        return;
      }
      finish_task(scheduler);
    }
    start_task(scheduler);
    if (DiskTask::Time::clock::now() >= deadline) return;
  }
}

// A sample gains no token while it is restoring, even if it is preempted and admitted again.
const Sequence* Restorer::sequence_of(const Scheduler& scheduler,
                                      const std::shared_ptr<Restore>& restore) const {
  if (std::ranges::count(restores_, restore) == 0) return nullptr;
  const auto running = scheduler.running();
  const auto found = std::ranges::find(running, restore->sample, &Sequence::sample);
  const bool is_same =
      found != running.end() && (*found)->is_restoring &&
      scheduler.skippable_tokens(**found).size() / kPageTokens == restore->hashes.size();
  return is_same ? *found : nullptr;
}

void Restorer::start_task(Scheduler& scheduler) {
  std::vector<std::shared_ptr<Restore>> live;
  for (const auto& restore : restores_) {
    if (sequence_of(scheduler, restore) != nullptr) live.push_back(restore);
  }
  restores_ = std::move(live);
  choose_reads(scheduler);
  lookups_.clear();
  for (const Sequence* sequence : scheduler.running()) {
    const auto is_its = [&](const auto& restore) { return restore->sample == sequence->sample; };
    if (sequence->is_restoring && std::ranges::none_of(restores_, is_its)) {
      add_restore(scheduler, *sequence);
    }
  }
  if (lookups_.empty() && !reading_) return;
  task_.start([this] {
    for (const auto& restore : lookups_) look_up(*restore);
    if (reading_) read_entries();
  });
}

// The sequence with the least to read goes first. Those with nothing of use go on to compute.
void Restorer::choose_reads(Scheduler& scheduler) {
  reading_ = nullptr;
  reads_.clear();
  std::ranges::stable_sort(restores_, {}, [](const auto& restore) { return restore->unread; });
  for (; !restores_.empty(); restores_.erase(restores_.begin())) {
    const Sequence& sequence = *sequence_of(scheduler, restores_.front());
    std::span<std::byte> room(buffer_.data(), store_.buffer_bytes());
    if (restores_.front()->unread > 0) {
      const kv::CachedPrefix cached = prefix_of(scheduler, sequence);
      for (const kv::PrefixPage page : cached.for_longest_hit(restores_.front()->is_unread)) {
        if (cached.find(page) != kNoPage) continue;
        const std::int64_t bytes = store_.bytes_in(page.group);
        if (bytes > std::ssize(room)) break;
        reads_.push_back({page, kNoPage, room.first(bytes)});
        room = room.subspan(bytes);
      }
    }
    if (!reads_.empty()) {
      reading_ = restores_.front();
      return;
    }
    scheduler.end_restore(sequence.slot);
  }
}

void Restorer::add_restore(Scheduler& scheduler, const Sequence& sequence) {
  const kv::CachedPrefix cached = prefix_of(scheduler, sequence);
  Restore restore{sequence.sample, cached.groups(),
                  store_.hashes_of(sequence.prefix_key(), scheduler.skippable_tokens(sequence))};
  for (int block = 0; block < cached.blocks(); ++block) {
    for (int group = 0; group < cached.groups(); ++group) {
      // What lies before the sequence's own position was found in memory, as far as it is needed.
      restore.is_unread.push_back(block >= sequence.tables.length() / kPageTokens &&
                                  cached.find({block, group}) == kNoPage);
    }
  }
  lookups_.push_back(restores_.emplace_back(std::make_shared<Restore>(std::move(restore))));
}

void Restorer::look_up(Restore& restore) const {
  bool has_ended = false;
  for (int block = 0; block < std::ssize(restore.hashes); ++block) {
    for (int group = 0; group < restore.groups; ++group) {
      if (!restore.unread_at({block, group})) continue;
      const std::int64_t bytes = store_.bytes_in(group);
      const bool is_there =
          !has_ended &&
          (bytes == 0 ||
           store_.folder().has(PageStore::key_of(restore.hashes, {block, group}), bytes));
      restore.unread_at({block, group}) = is_there;
      restore.unread += is_there;
      has_ended |= !is_there && store_.is_needed_by_all_later_blocks(group);
    }
  }
}

// The blocks from a bad entry on will be computed and saved again. Their entries are removed, since
// the saver would take any other bad one among them for sound.
void Restorer::read_entries() {
  Restore& restore = *reading_;
  const auto bad = std::ranges::find_if_not(reads_, [&](const StagedPage& page) {
    return page.bytes.empty() ||
           store_.folder().read(PageStore::key_of(restore.hashes, page.place), page.bytes);
  });
  if (bad == reads_.end()) return;
  log::debug("An entry in {} is damaged or gone.", store_.folder().path().string());
  for (int block = bad->place.block; block < std::ssize(restore.hashes); ++block) {
    for (int group = 0; group < restore.groups; ++group) {
      store_.folder().remove(PageStore::key_of(restore.hashes, {block, group}));
      restore.unread_at({block, group}) = false;
    }
  }
  reads_.erase(bad, reads_.end());
}

// Each entry is read once at most, so a restore ends even if its pages are evicted again.
void Restorer::finish_task(Scheduler& scheduler) {
  task_.finish();
  const Sequence* sequence = reading_ ? sequence_of(scheduler, reading_) : nullptr;
  if (sequence == nullptr) return;
  kv::CachedPrefix cached = prefix_of(scheduler, *sequence);
  cached.hold(cached.for_longest_hit(reading_->is_unread));
  std::vector<StagedPage> added;
  for (StagedPage page : reads_) {
    reading_->unread_at(page.place) = false;
    --reading_->unread;
    if (cached.find(page.place) != kNoPage) continue;
    page.id = cached.add(page.place);
    if (page.id != kNoPage) added.push_back(page);
  }
  store_.restore(added);
}

void Restorer::give_up(Scheduler& scheduler) {
  if (!std::exchange(has_warned_, true)) {
    log::warning("The disk of {} does not answer, so prompts are computed without it.",
                 store_.folder().path().string());
  }
  restores_.clear();
  for (const Sequence* sequence : scheduler.running()) {
    if (sequence->is_restoring) scheduler.end_restore(sequence->slot);
  }
}

}  // namespace plait::engine
