// The life of a request: how its samples get their slots, gain tokens and end.
#include "scheduler/scheduler.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "kv/sizing.h"

namespace plait::scheduler {

Scheduler::Scheduler(const program::CacheLayout& layout, const Limits& limits)
    : layout_(layout),
      limits_(limits),
      longest_sample_(
          kv::longest_sequence(layout, limits.pages, limits.context_tokens, limits.min_step)),
      cache_(layout, limits.pages, limits.states,
             limits.prefix_cache ? kv::Reuse::untouched_first : kv::Reuse::cached_first),
      slots_(std::min(limits.max_sequences, limits.step_tokens)),
      slot_groups_(slots_.size()),
      queue_(static_cast<int>(slots_.size())),
      image_cache_(limits.image_rows) {
  PLAIT_CHECK(!slots_.empty());
  PLAIT_CHECK(!layout.is_recurrent() || limits.states >= std::ssize(slots_));
  for (int slot = static_cast<int>(slots_.size()) - 1; slot >= 0; --slot) {
    slots_[slot].slot = slot;
    free_slots_.push_back(slot);
  }
}

RequestId Scheduler::add(RequestSpec request) {
  PLAIT_CHECK(!request.prompt.empty() && request.sample_count > 0 && request.max_tokens >= 0);
  const auto room = longest_sample_ - std::ssize(request.prompt);
  PLAIT_CHECK(room >= std::min(request.max_tokens, 1));

  const RequestId id = next_request_++;
  // With a salt of its own, a request still finds its own pages after a wave or a preemption.
  if (!limits_.prefix_cache) request.cache_salt = std::to_string(id);
  SequenceGroup& group = groups_[id];
  group.request = std::move(request);
  group.samples.resize(group.request.sample_count);
  group.live_samples = group.request.sample_count;
  group.final_length =
      group.prompt_length() + std::min(group.request.max_tokens, static_cast<int>(room));
  group.client = &queue_.join(group.request.client, id);
  if (group.request.answers.empty()) {
    queue_.push(*group.client, {id, 0});
  } else {
    resume(group, id);
  }
  spare_at_refusal_.reset();  // The request may have gone to the front of the queue.
  return id;
}

// The samples wait as if they had been preempted.
void Scheduler::resume(SequenceGroup& group, RequestId request) {
  auto answers = std::exchange(group.request.answers, {});
  PLAIT_CHECK(answers.size() == group.samples.size());
  group.prompt_reached = group.prompt_length();
  for (int index = 0; index < group.request.sample_count; ++index) {
    if (auto& answer = answers[index]) {
      group.samples[index].generated = std::move(*answer);
      queue_.push(*group.client, {request, index});
    } else {
      group.samples[index].ended = true;
      --group.live_samples;
    }
  }
  PLAIT_CHECK(group.live_samples > 0);
}

void Scheduler::finish(SampleId sample) {
  const auto found = groups_.find(sample.request);
  if (found == groups_.end() || found->second.samples[sample.index].ended) return;
  PLAIT_CHECK(found->second.prefilled());
  end_sample(found->second, sample);
}

void Scheduler::cancel(RequestId request) {
  const auto found = groups_.find(request);
  if (found == groups_.end()) return;
  SequenceGroup& group = found->second;
  // The group is destroyed with its last sample, so the loop must not look at it after that.
  for (int index = 0, left = group.live_samples; left > 0; ++index) {
    if (group.samples[index].ended) continue;
    --left;
    end_sample(group, {request, index});
  }
}

void Scheduler::set_blocked(SampleId sample, bool is_blocked) {
  const auto found = groups_.find(sample.request);
  if (found == groups_.end()) return;
  Sample& state = found->second.samples[sample.index];
  state.is_blocked = is_blocked;
  if (state.sequence != nullptr) state.sequence->is_blocked = is_blocked;
}

void Scheduler::offer_drafts(int slot, std::span<const TokenId> drafts) {
  Sequence& sequence = slots_[slot];
  PLAIT_CHECK(sequence.tables.is_open());
  drafts = drafts.first(std::min<size_t>(drafts.size(), sequence.draft_room()));
  sequence.drafts.assign(drafts.begin(), drafts.end());
  drop_branches(sequence);
}

Outcome Scheduler::commit(SampleId sample, TokenId token) {
  SequenceGroup& group = groups_.at(sample.request);
  Sample& state = group.samples[sample.index];
  PLAIT_CHECK(!state.ended);
  ++counters_.generated_tokens;

  Sequence* const sequence = state.sequence;
  auto& tokens = sequence ? sequence->tokens : state.generated;
  tokens.push_back(token);
  if (std::ssize(tokens) + (sequence ? 0 : group.prompt_length()) == group.final_length) {
    end_sample(group, sample);
    return Outcome::length;
  }

  if (!sequence) return Outcome::next_step;
  if (sequence->unverified_drafts == 0 ||
      token != *(sequence->drafts.end() - sequence->unverified_drafts)) {
    counters_.draft_tokens += sequence->unverified_drafts;
    take_branch(*sequence, token);
    return Outcome::next_step;
  }
  --sequence->unverified_drafts;
  ++counters_.draft_tokens;
  ++counters_.accepted_draft_tokens;
  return Outcome::next_row;
}

void Scheduler::complete(double seconds) {
  if (!step_.batch.tokens.empty()) costs_.observe(step_work_, seconds);
  for (const Prefilled& done : step_.prefilled) {
    counters_.prompt_tokens += done.prompt_tokens;
    counters_.cached_tokens += done.cached_tokens;
    counters_.prompt_images += done.images;
    const auto found = groups_.find(done.request);
    if (found == groups_.end()) continue;
    if (found->second.request.max_tokens == 0) {
      cancel(done.request);
    } else if (const Sequence* sequence = found->second.samples[0].sequence) {
      note_prefix(*sequence);
    }
  }
  for (Sequence* sequence : running_) {
    if (sequence->queued) continue;  // plan_next() has settled it.
    settle(*sequence);
    sequence->release_passed_image();
    PLAIT_CHECK(sequence->uncomputed() > 0);  // A token was committed for each of step_.samples.
    if (sequence->tables.long_rope() != layout_.uses_long_rope(sequence->known())) {
      // The sequence has just passed LongRoPE's original context. It is computed again from its
      // start with the long factors, like any other prefill.
      cache_.close(sequence->tables);
      open_tables(*sequence);
    }
  }
}

Counters Scheduler::counters() const {
  Counters counters = counters_;
  counters.requests_waiting = static_cast<int>(groups_.size()) - counters.requests_running;
  counters.pages_in_use = cache_.pages_in_use();
  counters.states_in_use = cache_.states_in_use();
  return counters;
}

// The caller then opens or forks the sequence's block tables.
Sequence& Scheduler::assign_slot(SequenceGroup& group, SampleId sample) {
  Sequence& sequence = slots_[free_slots_.back()];
  free_slots_.pop_back();
  slot_groups_[sequence.slot] = &group;
  Sample& state = group.samples[sample.index];
  state.sequence = &sequence;
  if (group.running_samples++ == 0) ++counters_.requests_running;
  queue_.count_slots(*group.client, 1, group.pending_forks());

  sequence.sample = sample;
  sequence.salt = group.request.cache_salt;
  sequence.adapter = group.request.adapter;
  sequence.images = group.request.images;
  sequence.is_restoring = false;
  sequence.tokens = group.request.prompt;
  sequence.tokens.insert(sequence.tokens.end(), state.generated.begin(), state.generated.end());
  sequence.prompt_length = group.prompt_length();
  sequence.final_length = group.final_length;
  sequence.is_blocked = state.is_blocked;
  running_.insert(std::ranges::upper_bound(running_, sample, {}, &Sequence::sample), &sequence);
  return sequence;
}

void Scheduler::open_tables(Sequence& sequence) {
  const bool long_rope = layout_.uses_long_rope(sequence.known());
  cache_.open(sequence.tables, {sequence.salt, long_rope, sequence.adapter, sequence.images});
  sequence.max_positions =
      std::min(sequence.final_length - 1, layout_.same_rope_until(sequence.known()));
  sequence.prefill_ticket = next_prefill_ticket_++;
}

void Scheduler::settle(Sequence& sequence) {
  const int verified =
      sequence.tables.length() - sequence.unverified_drafts - (sequence.queued ? 1 : 0);
  sequence.queued.reset();
  sequence.due_row.reset();
  drop_branches(sequence);
  cache_.settle(sequence.tables, std::span(sequence.tokens).first(verified));
  sequence.drafts.clear();
  sequence.unverified_drafts = 0;
  sequence.step_tokens = 0;
}

void Scheduler::note_prefix(const Sequence& sequence) const {
  if (!limits_.on_prefix) return;
  const int computed = std::min(sequence.tables.length(), sequence.known());
  limits_.on_prefix(sequence.prefix_key(), std::span(sequence.tokens).first(computed));
}

void Scheduler::release_slot(Sequence& sequence) {
  settle(sequence);
  cache_.close(sequence.tables);
  sequence.image.reset();
  SequenceGroup& group = group_of(sequence);
  group.samples[sequence.sample.index].sequence = nullptr;
  if (--group.running_samples == 0) --counters_.requests_running;
  queue_.count_slots(*group.client, -1, -group.pending_forks());
  running_.erase(std::ranges::find(running_, &sequence));
  free_slots_.push_back(sequence.slot);
}

void Scheduler::end_sample(SequenceGroup& group, SampleId sample) {
  Sample& state = group.samples[sample.index];
  if (state.sequence) {
    if (limits_.on_end) limits_.on_end(*state.sequence);
    note_prefix(*state.sequence);
    release_slot(*state.sequence);
    queue_.end_turn(*group.client);
  } else {
    queue_.erase(*group.client, sample);
  }
  state = {.ended = true};
  spare_at_refusal_.reset();
  if (--group.live_samples > 0) return;
  std::erase_if(preempted_claims_,
                [&](const auto& claim) { return claim.first == sample.request; });
  queue_.leave(*group.client);
  groups_.erase(sample.request);
}

}  // namespace plait::scheduler
