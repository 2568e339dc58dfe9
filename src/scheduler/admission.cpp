// Who runs. Samples are admitted strictly oldest first, and the oldest running one is never
// preempted and gets a row in every step, so every sample's turn comes and none can livelock.
#include <algorithm>
#include <limits>

#include "base/error.h"
#include "scheduler/scheduler.h"

namespace plait::scheduler {

// Enough to catch up and go a page further, so that admitting is not undone by the next step.
int Scheduler::pages_wanted(const Sequence& sequence) const {
  const int ahead = std::min(kPageTokens, sequence.final_length - sequence.known());
  return cache_.pages_to_advance(sequence.tables, sequence.uncomputed() + ahead);
}

int Scheduler::spare_pages() const {
  int spare = cache_.pages_available();
  for (const Sequence* sequence : running_) spare -= pages_wanted(*sequence);
  return spare;
}

// Seats are kept for the samples that prompts are about to fork into.
int Scheduler::spare_slots() const {
  int spare = static_cast<int>(free_slots_.size());
  for (auto next = running_.begin(); spare > 0 && next != running_.end(); ++next) {
    spare -= group_of(**next).pending_forks();
  }
  return spare;
}

void Scheduler::admit() {
  if (waiting_.empty()) return;
  int slots = spare_slots();
  if (slots <= 0) return;
  int spare = spare_pages();
  if (!running_.empty() && spare <= spare_at_refusal_) return;

  while (slots > 0 && !waiting_.empty()) {
    const SampleId sample = *waiting_.begin();
    SequenceGroup& group = groups_.at(sample.request);
    const int available = cache_.pages_available();
    Sequence& sequence = assign_slot(group, sample);
    cache_.open(sequence.tables, sequence.salt);
    cache_.skip_cached(sequence.tables, skippable_tokens(sequence));
    const int wanted = available - cache_.pages_available() + pages_wanted(sequence);
    if (wanted > spare && running_.size() > 1) {
      release_slot(sequence);
      spare_at_refusal_ = spare;
      return;
    }
    spare -= wanted;
    slots -= 1 + group.pending_forks();
    waiting_.erase(waiting_.begin());
    spare_at_refusal_ = -1;
    count_skipped(sequence);
    if (!group.started) step_.started.push_back(sample.request);
    group.started = true;
  }
}

// The samples that do not fit wait for a later wave, and find the prompt in the cache.
void Scheduler::fork_samples(RequestId request) {
  SequenceGroup& group = groups_.at(request);
  if (group.request.sample_count == 1 || group.request.max_tokens == 0) return;
  const Sequence& first = *group.samples[0].sequence;
  int spare = spare_pages();
  for (int index = 1; index < group.request.sample_count; ++index) {
    if (spare >= 0 && !free_slots_.empty()) {
      Sequence& sequence = assign_slot(group, {request, index});
      cache_.fork(first.tables, sequence.tables);
      spare -= pages_wanted(sequence);
      if (spare >= 0) continue;
      release_slot(sequence);
    }
    waiting_.insert({request, index});
  }
}

void Scheduler::make_room() {
  while (true) {
    int needed = 0;
    for (const Sequence* sequence : running_) {
      if (sequence->is_decoding() || sequence == running_.front()) {
        needed += cache_.pages_to_append(sequence->tables, 1);
      }
    }
    if (needed <= cache_.pages_available()) return;

    PLAIT_CHECK(running_.size() > 1);  // add() saw to it that any sample fits alone.
    Sequence* cheapest = nullptr;
    int least = std::numeric_limits<int>::max();
    for (size_t rank = running_.size() - 1; rank > 0; --rank) {
      const int cost = cache_.unshared_positions(running_[rank]->tables);
      if (cost < least) cheapest = running_[rank];
      least = std::min(least, cost);
    }
    preempt(*cheapest);
  }
}

void Scheduler::preempt(Sequence& sequence) {
  group_of(sequence).samples[sequence.sample.index].generated.assign(
      sequence.tokens.begin() + sequence.prompt_length, sequence.tokens.end());
  release_slot(sequence);
  waiting_.insert(sequence.sample);
  spare_at_refusal_ = -1;
  ++counters_.preemptions;
}

}  // namespace plait::scheduler
