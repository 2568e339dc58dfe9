// Plans the next step while this one runs, so that a GPU need not wait for the host between them.
//
// The tokens of that step are not known yet, so each row is planned as a draft is: it may be rolled
// back, and nothing that it writes is published before its token is checked. Batches run in order,
// so a page that is given up while a queued row still writes to it can be used again at once.
#include <algorithm>

#include "scheduler/scheduler.h"

namespace plait::scheduler {

bool Scheduler::only_decoding_follows() const {
  const bool may_admit =
      queue_.next() && !(spare_at_refusal_ && spare_pages() <= *spare_at_refusal_);
  return !may_admit && !drafts_were_dropped_ && step_.prefilled.empty() &&
         step_.samples.size() == running_.size() &&
         std::ranges::all_of(step_.samples,
                             [](const auto& each) { return each.lead + each.draft_count == 0; });
}

const backend::Batch* Scheduler::plan_next() {
  if (!only_decoding_follows()) return nullptr;
  next_batch_.clear();
  next_work_ = Work::step();
  for (Sequence* sequence : running_) settle(*sequence);
  for (int index = 0; index < std::ssize(running_); ++index) {
    Sequence& sequence = *running_[index];
    // A sequence that is left out stops the next call, so it waits for one step at most.
    if (sequence.known() >= sequence.max_positions ||
        cache_.appendable(sequence.tables, 1, kv::TokenKind::drafts) == 0) {
      continue;
    }
    next_work_ += Work::segment(sequence.known(), 1, 1);
    cache_.append(sequence.tables, 1, kv::TokenKind::drafts, next_batch_);
    sequence.queued = {static_cast<int>(next_batch_.tokens.size()), backend::drawn_token(index)};
    next_batch_.tokens.push_back(backend::drawn_token(index));
    next_batch_.segments.push_back(sequence.tables.last_segment(1));
  }
  return next_batch_.tokens.empty() ? nullptr : &next_batch_;
}

void Scheduler::note_drawn(std::span<const TokenId> drawn) {
  for (size_t index = 0; index < running_.size(); ++index) {
    if (running_[index]->queued) running_[index]->queued->token = drawn[index];
  }
}

// Returns whether any queued row is of use, and then `step_` is that step.
bool Scheduler::take_queued_step() {
  bool has_drafts = false;
  for (Sequence* sequence : running_) {
    has_drafts |= !sequence->drafts.empty();
    if (!sequence->queued) continue;
    if (sequence->is_blocked || sequence->queued->token != sequence->tokens.back()) {
      settle(*sequence);
      continue;
    }
    step_.slots.push_back(sequence->slot);
    step_.samples.push_back({sequence->sample, sequence->queued->row, sequence->known(), 0});
    sequence->queued.reset();
  }
  step_.was_queued = !step_.samples.empty();
  drafts_were_dropped_ = step_.was_queued && has_drafts;
  if (!step_.was_queued) return false;
  step_.batch.tokens = next_batch_.tokens;
  step_work_ = next_work_;
  return true;
}

}  // namespace plait::scheduler
