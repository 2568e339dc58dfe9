#include "speculation/speculator.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/log.h"

namespace plait::speculation {
namespace {

using scheduler::CostModel;
using scheduler::Work;

// Probes get a fraction of the target's time. They also get the time of a few steps at the start,
// so that the very first answer can gain.
constexpr double kProbeFraction = 0.02;
constexpr double kOpeningProbeSteps = 2.5;
constexpr double kSequenceEvidenceDecay = 0.93;
constexpr double kOverallEvidenceDecay = 0.995;

constexpr int kMissesBeforeRest = 16;
constexpr int kFirstRestSteps = 1024;  // Each rest in a row is twice as long as the last.
constexpr int kMaxRestDoublings = 5;

constexpr int kTrivialBacklog = 4;
constexpr double kCatchUpSecondsPerStep = 0.1;  // Every request waits for this.
constexpr int kMinCatchUpPositions = 16;
// An answer is expected to go on for as long as it has, and for at least this many tokens.
constexpr int kMinTokensToCome = 96;

double pass_seconds(const CostModel& costs) { return costs.expected_seconds(Work::step()); }

double row_seconds(const CostModel& costs, const Sequence& sequence) {
  return costs.expected_seconds(Work::segment(sequence.known(), 1, 1));
}

// The target's time for `count` positions from the start of a backlog.
double prefill_seconds(const CostModel& costs, const Candidate& candidate, int count) {
  const int first = candidate.sequence->known() - 1 - candidate.outlook.backlog;
  return costs.expected_seconds(Work::segment(first, count, 0));
}

int tokens_to_come(const Sequence& sequence) {
  return std::min(sequence.draft_room(),
                  std::max(kMinTokensToCome, sequence.known() - sequence.prompt_length));
}

}  // namespace

void Speculator::CostRatio::observe(double seconds, double target_seconds) {
  // One stalled pass must not price the drafter out of the probes that would correct it.
  const double seen = std::min(seconds / target_seconds, 4 * value_);
  observations_ = std::min(observations_ + 1, 8);
  value_ = std::max(value_ + (seen - value_) / (observations_ + 1), 1e-9);
}

Speculator::Speculator(std::unique_ptr<Drafter> drafter, Options options,
                       std::unique_ptr<Speculator> fallback)
    : drafter_(std::move(drafter)),
      options_(std::move(options)),
      fallback_(std::move(fallback)),
      slots_(options_.slots),
      pass_cost_(drafter_->relative_cost()),
      backlog_cost_(drafter_->relative_prefill_cost()),
      proposals_(options_.slots) {}

void Speculator::offer_drafts(scheduler::Scheduler& scheduler) {
  follow_slots(scheduler);
  for (Slot& slot : slots_) {
    if (slot.taken == 0) slot.offered = 0;
  }
  try {
    if (!is_idle()) draft(scheduler);
  } catch (const EngineFailure&) {
    throw;
  } catch (const std::exception& fault) {
    // The drafter's state cannot be trusted now, but no request depends on it.
    log::error("The drafter failed, so speculation is off from now on: {}", fault.what());
    has_failed_ = true;
  }
  if (!fallback_) return;
  for (int slot = 0; slot < options_.slots; ++slot) {
    fallback_->slots_[slot].taken = slots_[slot].offered;
  }
  fallback_->offer_drafts(scheduler);
}

// A resting drafter still sees prompts. What it misses of an answer only makes its drafts worse.
void Speculator::observe(const backend::Batch& batch, backend::Executor& target) {
  const bool has_prompt = std::ranges::any_of(
      batch.segments, [](const backend::Segment& segment) { return segment.token_count > 1; });
  if (!has_failed_ && (!is_idle() || has_prompt)) drafter_->observe(batch, target);
  if (fallback_) fallback_->observe(batch, target);
}

bool Speculator::lets_steps_queue() const {
  return (is_idle() || (options_.fixed_length == 0 && drafter_->lets_steps_queue())) &&
         (!fallback_ || fallback_->lets_steps_queue());
}

void Speculator::draft(scheduler::Scheduler& scheduler) {
  // Beside a prefill, drafts would save no steps and would only take rows from it.
  const bool adaptive = options_.fixed_length == 0;
  const auto is_prefilling = [](const Sequence* sequence) {
    return !sequence->is_decoding() && !sequence->is_blocked;
  };
  if (adaptive && std::ranges::any_of(scheduler.running(), is_prefilling)) return;

  const PlainStep plain = list_candidates(scheduler);
  if (candidates_.empty()) return;
  if (adaptive) {
    catch_up_seconds_left_ = kCatchUpSecondsPerStep;
    choose_adaptively(plain, scheduler.costs());
    add_probes(plain, scheduler.costs());
  } else {
    choose_fixed(plain.spare_rows);
  }
  propose(scheduler);
}

void Speculator::learn(const scheduler::Scheduler& scheduler, const scheduler::Step& step,
                       double seconds) {
  follow_slots(scheduler);
  probe_allowance_seconds_ += kProbeFraction * seconds;
  for (const int slot : step.slots) {
    if (!slots_[slot].drafts.empty()) judge(slots_[slot]);
  }
  if (rest_steps_left_ > 0) --rest_steps_left_;
  if (options_.may_rest && options_.fixed_length == 0 && misses_in_a_row_ >= kMissesBeforeRest) {
    rest_steps_left_ = kFirstRestSteps << std::min(rests_in_a_row_++, kMaxRestDoublings);
    misses_in_a_row_ = 0;
  }
  if (fallback_) fallback_->learn(scheduler, step, seconds);
}

void Speculator::follow_slots(const scheduler::Scheduler& scheduler) {
  for (Slot& slot : slots_) slot.sequence = nullptr;
  for (const Sequence* sequence : scheduler.running()) slots_[sequence->slot].sequence = sequence;
  for (int index = 0; index < options_.slots; ++index) {
    Slot& slot = slots_[index];
    const auto sample = slot.sequence ? std::optional(slot.sequence->sample) : std::nullopt;
    if (slot.sample == sample) continue;
    if (slot.sample && !has_failed_) drafter_->forget(index);
    slot.sample = sample;
    slot.acceptance = {};
    slot.drafts.clear();
    slot.offered = 0;
  }
  if (fallback_) fallback_->follow_slots(scheduler);
}

// Compares the drafts with the tokens that were committed, so it does not matter how many of the
// drafts the step took.
void Speculator::judge(Slot& slot) {
  const auto came = std::span(slot.sequence->tokens).subspan(slot.position);
  const auto ends = std::ranges::mismatch(slot.drafts, came);
  const int right = static_cast<int>(ends.in1 - slot.drafts.begin());
  const bool missed = ends.in1 != slot.drafts.end() && ends.in2 != came.end();
  slot.acceptance.record(slot.grade, right, missed, kSequenceEvidenceDecay);
  acceptance_.record(slot.grade, right, missed, kOverallEvidenceDecay);
  slot.drafts.clear();
  if (right > 0) {
    misses_in_a_row_ = rests_in_a_row_ = 0;
  } else if (missed && options_.may_rest) {
    ++misses_in_a_row_;
  }
}

// Drafts of the top grade never yield. With a fixed length nothing is probed, so all others do.
bool Speculator::yields_to_fallback(const Candidate& candidate) const {
  if (!fallback_ || candidate.outlook.grade >= kGrades - 1) return false;
  const Slot& theirs = fallback_->slots_[candidate.sequence->slot];
  if (theirs.offered == 0) return false;
  const AcceptanceRates usual = fallback_->acceptance_.rates(fallback_->options_.untried_rate);
  return options_.fixed_length > 0 ||
         candidate.rates[candidate.outlook.grade] < theirs.acceptance.rates(usual)[0];
}

PlainStep Speculator::list_candidates(const scheduler::Scheduler& scheduler) {
  const CostModel& costs = scheduler.costs();
  const AcceptanceRates usual = acceptance_.rates(options_.untried_rate);
  PlainStep plain{.tokens = 0, .seconds = pass_seconds(costs), .spare_rows = options_.step_tokens};
  candidates_.clear();
  for (const Sequence* sequence : scheduler.running()) {
    if (!sequence->is_decoding() || sequence->is_blocked) continue;
    const double row = row_seconds(costs, *sequence);
    const int taken = slots_[sequence->slot].taken;
    plain = {plain.tokens + 1, plain.seconds + row, plain.spare_rows - 1 - taken};
    if (sequence->draft_room() == 0 || taken > 0) continue;
    Outlook outlook = drafter_->outlook(*sequence);
    if (outlook.max_drafts == 0) continue;
    outlook.max_drafts = std::min(outlook.max_drafts, sequence->draft_room());
    Slot& slot = slots_[sequence->slot];
    slot.is_probe = false;
    candidates_.push_back({.sequence = sequence,
                           .outlook = outlook,
                           .rates = slot.acceptance.rates(usual),
                           .seconds_per_draft = row * (1 + pass_cost_.value())});
    if (yields_to_fallback(candidates_.back())) candidates_.back().outlook.max_drafts = 0;
  }
  return plain;
}

void Speculator::choose_fixed(int spare_rows) {
  for (Candidate& candidate : candidates_) {
    candidate.length = std::min({options_.fixed_length, candidate.outlook.max_drafts, spare_rows});
    spare_rows -= candidate.length;
  }
}

void Speculator::choose_adaptively(const PlainStep& plain, const CostModel& costs) {
  const double pass = pass_cost_.value() * pass_seconds(costs);
  const double saved = choose_lengths(candidates_, plain, pass);
  const auto drafting = std::ranges::count_if(candidates_, &Candidate::length);
  bool withdrawn = false;
  for (Candidate& candidate : candidates_) {
    if (candidate.length == 0 || candidate.outlook.backlog <= kTrivialBacklog) continue;
    const double steps_to_come =
        tokens_to_come(*candidate.sequence) / (1 + candidate.length * candidate.reach);
    const bool repays =
        steps_to_come * saved / static_cast<double>(drafting) > backlog_seconds(candidate, costs);
    if (repays && catch_up(candidate, costs)) continue;
    candidate.outlook.max_drafts = 0;
    withdrawn = true;
  }
  // Lengths that pay together may not pay alone, so they are chosen again among the sequences that
  // have no backlog.
  for (Candidate& candidate : candidates_) {
    if (withdrawn && candidate.outlook.backlog > kTrivialBacklog) candidate.outlook.max_drafts = 0;
  }
  if (withdrawn) choose_lengths(candidates_, plain, pass);
}

void Speculator::add_probes(const PlainStep& plain, const CostModel& costs) {
  if (!opening_allowance_seconds_) {
    opening_allowance_seconds_ = kOpeningProbeSteps * plain.seconds;
    probe_allowance_seconds_ += *opening_allowance_seconds_;
  }
  bool pass_is_paid = std::ranges::any_of(candidates_, &Candidate::length);
  bool saving_up = false;
  for (Candidate& candidate : candidates_) {
    if (candidate.length > 0) continue;
    const double probe = pass_cost_.value() * (row_seconds(costs, *candidate.sequence) +
                                               (pass_is_paid ? 0 : pass_seconds(costs)));
    if (probe + backlog_seconds(candidate, costs) > probe_allowance_seconds_) {
      saving_up = true;
      continue;
    }
    if (candidate.outlook.backlog > kTrivialBacklog) {
      const double left = catch_up_seconds_left_;
      const bool ready = catch_up(candidate, costs);
      probe_allowance_seconds_ -= left - catch_up_seconds_left_;
      saving_up |= !ready;
      if (!ready) continue;
    }
    probe_allowance_seconds_ -= probe + backlog_seconds(candidate, costs);
    pass_is_paid = true;
    candidate.length = 1;
    slots_[candidate.sequence->slot].is_probe = true;
  }
  // An allowance that is not needed does not pile up, or a later request would pay for it at once.
  double& opening = *opening_allowance_seconds_;
  opening = std::clamp(probe_allowance_seconds_, 0.0, opening);
  if (!saving_up) probe_allowance_seconds_ = std::min(probe_allowance_seconds_, opening);
}

double Speculator::backlog_seconds(const Candidate& candidate, const CostModel& costs) const {
  const int backlog = candidate.outlook.backlog;
  if (backlog == 0) return 0;
  return backlog_cost_.value() * (prefill_seconds(costs, candidate, backlog) +
                                  (backlog > kTrivialBacklog ? pass_seconds(costs) : 0));
}

// Computes as much of the backlog as this step has time for, and returns whether that was all.
bool Speculator::catch_up(Candidate& candidate, const CostModel& costs) {
  if (catch_up_seconds_left_ <= 0) return false;
  const Sequence& sequence = *candidate.sequence;
  int& backlog = candidate.outlook.backlog;
  backlog = drafter_->outlook(sequence).backlog;  // Another sample's work may have shortened it.
  if (backlog <= kTrivialBacklog) return true;

  const double part = std::min(catch_up_seconds_left_ / backlog_seconds(candidate, costs), 1.0);
  const int count =
      std::min(std::max(static_cast<int>(part * backlog), kMinCatchUpPositions), backlog);
  const double start = options_.now_seconds();
  drafter_->catch_up(sequence, count);
  const double seconds = options_.now_seconds() - start;
  backlog_cost_.observe(seconds, pass_seconds(costs) + prefill_seconds(costs, candidate, count));
  catch_up_seconds_left_ -= seconds;
  backlog -= count;
  return backlog <= kTrivialBacklog;
}

void Speculator::propose(scheduler::Scheduler& scheduler) {
  const CostModel& costs = scheduler.costs();
  size_t count = 0;
  int passes = 0;
  double target_seconds = 0;
  for (const Candidate& candidate : candidates_) {
    if (candidate.length == 0) continue;
    const Sequence& sequence = *candidate.sequence;
    Proposal& proposal = proposals_[count++];
    proposal.sequence = &sequence;
    proposal.settings = &options_.settings_of(sequence.sample.request);
    proposal.matcher = options_.matcher_of(sequence.sample);
    proposal.length = candidate.length;
    proposal.tokens.clear();
    slots_[sequence.slot].position = sequence.known();
    slots_[sequence.slot].grade = candidate.outlook.grade;
    passes = std::max(passes, candidate.length);
    target_seconds += (candidate.length + candidate.outlook.backlog) * row_seconds(costs, sequence);
  }
  if (count == 0) return;

  const auto proposals = std::span(proposals_).first(count);
  const double start = options_.now_seconds();
  drafter_->propose(proposals);
  pass_cost_.observe(options_.now_seconds() - start, target_seconds + passes * pass_seconds(costs));

  for (Proposal& proposal : proposals) {
    if (proposal.matcher) proposal.tokens.resize(proposal.matcher->count_allowed(proposal.tokens));
    Slot& slot = slots_[proposal.sequence->slot];
    slot.drafts = proposal.tokens;
    if (slot.is_probe) continue;
    scheduler.offer_drafts(proposal.sequence->slot, proposal.tokens);
    slot.offered = static_cast<int>(proposal.tokens.size());
  }
}

}  // namespace plait::speculation
