// Admission and preemption: which samples run.
//
// The FairQueue gives the order of admission, and no sample overtakes one that is waiting for
// pages, so every sample's turn comes. A waiting sample holds no pages, so nothing deadlocks. The
// oldest running sample is never preempted, and fits the pool alone, so nothing livelocks.
#include <algorithm>
#include <utility>

#include "base/error.h"
#include "scheduler/scheduler.h"

namespace plait::scheduler {

// A sequence wants pages for its known tokens and for 16 more, so that the very next step does not
// undo an admission.
int Scheduler::pages_wanted(const Sequence& sequence) const {
  const int ahead = std::min(kPageTokens, sequence.final_length - sequence.known());
  return cache_.pages_to_advance(sequence.tables, sequence.uncomputed() + ahead,
                                 sequence.runs_ahead().empty() ? 1 : limits_.min_step);
}

int Scheduler::spare_pages() const {
  int spare = cache_.pages_available();
  for (const Sequence* sequence : running_) spare -= pages_wanted(*sequence);
  return spare;
}

void Scheduler::admit() {
  if (!queue_.next()) return;
  int spare = spare_pages();
  if (!running_.empty() && spare_at_refusal_ && spare <= *spare_at_refusal_) return;
  spare_at_refusal_.reset();

  while (const std::optional<SampleId> sample = queue_.next()) {
    if (!free_slots_.empty() && try_admit(*sample, spare)) continue;
    if (!reclaim_slot_for(*sample)) {
      spare_at_refusal_ = spare;
      return;
    }
    spare = spare_pages();
  }
}

void Scheduler::admit_early() { admit(); }

void Scheduler::end_restore(int slot) {
  slots_[slot].is_restoring = false;
  skip_cached(slots_[slot]);
}

// Only a lookup in the prefix cache tells how many pages the sample needs, so it is given a slot on
// trial. If it stays, its pages are taken off `spare`.
bool Scheduler::try_admit(SampleId sample, int& spare) {
  SequenceGroup& group = groups_.at(sample.request);
  const int available = cache_.pages_available();
  Sequence& sequence = assign_slot(group, sample);
  open_tables(sequence);
  cache_.skip_cached(sequence.tables, skippable_tokens(sequence),
                     group_of(sequence).request.cache_breakpoints);
  const int wanted = available - cache_.pages_available() + pages_wanted(sequence);
  if (wanted > spare && running_.size() > 1) {
    release_slot(sequence);
    return false;
  }
  spare -= wanted;
  queue_.erase(*group.client, sample);
  count_skipped(sequence);
  if (!std::exchange(group.started, true)) started_.push_back(sample.request);
  sequence.is_restoring = limits_.on_prefix && std::ssize(skippable_tokens(sequence)) >=
                                                   sequence.tables.length() + kPageTokens;
  return true;
}

// Preempts a sequence that runs on a borrowed slot, if it is the turn of the sample's client.
bool Scheduler::reclaim_slot_for(SampleId sample) {
  if (!queue_.is_in_turn(*groups_.at(sample.request).client)) return false;
  Sequence* const victim = choose_victim();
  if (victim == nullptr || !queue_.is_over_quantum(*group_of(*victim).client)) return false;
  preempt(*victim);
  ++counters_.reclaimed_slots;
  return true;
}

// Samples that find no slot or no pages wait for a later wave, and then find the prompt in the
// prefix cache.
void Scheduler::fork_samples(RequestId request) {
  SequenceGroup& group = groups_.at(request);
  if (group.forks() == 0) return;
  queue_.count_slots(*group.client, 0, -group.forks());
  const Sequence& parent = *group.samples[0].sequence;
  int spare = spare_pages();
  for (int index = 1; index <= group.forks(); ++index) {
    if (spare >= 0 && !free_slots_.empty()) {
      Sequence& sequence = assign_slot(group, {request, index});
      cache_.fork(parent.tables, sequence.tables);
      sequence.max_positions = parent.max_positions;
      spare -= pages_wanted(sequence);
      if (spare >= 0) continue;
      release_slot(sequence);
    }
    queue_.push(*group.client, {request, index});
  }
}

// Preempts until there are pages for the fewest rows of each decoding sequence, and of the oldest.
void Scheduler::make_room() {
  while (true) {
    int needed = 0;
    for (const Sequence* sequence : running_) {
      if (!sequence->sits_out() && (sequence->is_decoding() || sequence == running_.front())) {
        needed += cache_.pages_to_append(sequence->tables, sequence->min_rows());
      }
    }
    if (needed <= cache_.pages_available()) return;

    Sequence* const victim = choose_victim();
    PLAIT_CHECK(victim != nullptr);  // add() made sure that any sample fits alone.
    preempt(*victim);
    ++counters_.preemptions;
  }
}

// The victim belongs to the client that runs the most samples. Among those it has the least to
// recompute, and on a tie it is the youngest. It is null if only the oldest sequence runs.
Sequence* Scheduler::choose_victim() const {
  Sequence* victim = nullptr;
  std::pair<int, int> best;
  for (auto rank = std::ssize(running_) - 1; rank > 0; --rank) {
    Sequence* const sequence = running_[rank];
    const std::pair score(group_of(*sequence).client->running(),
                          -cache_.unshared_positions(sequence->tables));
    if (victim != nullptr && score <= best) continue;
    victim = sequence;
    best = score;
  }
  return victim;
}

// This is preemption by recomputation. The sample keeps its tokens and gives up its pages, though
// it will find the full ones again if they are still cached.
void Scheduler::preempt(Sequence& sequence) {
  SequenceGroup& group = group_of(sequence);
  group.samples[sequence.sample.index].generated.assign(
      sequence.tokens.begin() + sequence.prompt_length, sequence.tokens.end());
  if (sequence.image && sequence.image->state == ImageRows::State::encoding) {
    std::pair claim(sequence.sample.request, sequence.image);
    if (std::ranges::count(preempted_claims_, claim) == 0) preempted_claims_.push_back(claim);
  }
  note_prefix(sequence);
  release_slot(sequence);
  queue_.push(*group.client, sequence.sample);
  spare_at_refusal_.reset();
}

}  // namespace plait::scheduler
