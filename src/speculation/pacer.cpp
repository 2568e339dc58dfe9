#include "speculation/pacer.h"

#include <algorithm>
#include <utility>

namespace plait::speculation {
namespace {

using scheduler::CostModel;
using scheduler::Work;

// Probes get a fraction of the target's time. They also get the time of a few steps at the start,
// so that the very first answer can gain.
constexpr double kProbeFraction = 0.02;
constexpr double kOpeningProbeSteps = 2.5;

constexpr int kTrivialBacklog = 4;
constexpr double kCatchUpSecondsPerStep = 0.1;  // Every request waits for this.
constexpr int kMinCatchUpPositions = 16;
// An answer is expected to go on for as long as it has, and for at least this many tokens.
constexpr int kMinTokensToCome = 96;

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

double pass_seconds(const CostModel& costs) { return costs.expected_seconds(Work::step()); }

double decode_seconds(const CostModel& costs, const Sequence& sequence) {
  return costs.expected_seconds(Work::segment(sequence.known(), 1, 1));
}

void Pacer::CostRatio::observe(double seconds, double target_seconds) {
  // One stalled pass must not price the drafter out of the probes that would correct it.
  const double seen = std::min(seconds / target_seconds, 4 * value_);
  observations_ = std::min(observations_ + 1, 8);
  value_ = std::max(value_ + (seen - value_) / (observations_ + 1), 1e-9);
}

Pacer::Pacer(Drafter& drafter, std::function<double()> now_seconds)
    : drafter_(drafter),
      now_seconds_(std::move(now_seconds)),
      pass_cost_(drafter.relative_cost()),
      backlog_cost_(drafter.relative_prefill_cost()) {}

// The rows of one segment read the KV cache once, and a branch is a segment of its own.
Candidate Pacer::priced(const Sequence& sequence, const CostModel& costs) const {
  Work draft = Work::segment(sequence.known(), 1, 1);
  draft.amounts[Work::positions_read] = 1;
  return {.sequence = &sequence,
          .seconds_per_draft =
              costs.expected_seconds(draft) + pass_cost_.value() * decode_seconds(costs, sequence),
          .seconds_per_fork = costs.expected_seconds(Work::segment(sequence.known(), 1, 0))};
}

void Pacer::choose(std::span<Candidate> candidates, const PlainStep& plain, const CostModel& costs,
                   double min_saved_seconds) {
  catch_up_seconds_left_ = kCatchUpSecondsPerStep;
  const double saved = choose_lengths(candidates, plain, pass_cost_.value() * pass_seconds(costs));
  if (saved < min_saved_seconds) {
    choose_lengths(candidates, {plain.tokens, plain.seconds, 0, 0}, 0);
  } else {
    withdraw_costly_backlogs(candidates, plain, costs, saved);
  }
  add_probes(candidates, plain, costs);
}

void Pacer::note_step(double seconds) { probe_allowance_seconds_ += kProbeFraction * seconds; }

void Pacer::withdraw_costly_backlogs(std::span<Candidate> candidates, const PlainStep& plain,
                                     const CostModel& costs, double saved_seconds) {
  const auto drafting = std::ranges::count_if(candidates, &Candidate::length);
  bool withdrawn = false;
  for (Candidate& candidate : candidates) {
    if (candidate.length == 0 || candidate.outlook.backlog <= kTrivialBacklog) continue;
    const double steps_to_come =
        tokens_to_come(*candidate.sequence) / (1 + candidate.length * candidate.reach);
    const bool repays = steps_to_come * saved_seconds / static_cast<double>(drafting) >
                        backlog_seconds(candidate, costs);
    if (repays && catch_up(candidate, costs)) continue;
    candidate.outlook.max_drafts = 0;
    withdrawn = true;
  }
  // Lengths that pay together may not pay alone, so they are chosen again among the sequences that
  // have no backlog.
  for (Candidate& candidate : candidates) {
    if (withdrawn && candidate.outlook.backlog > kTrivialBacklog) candidate.outlook.max_drafts = 0;
  }
  if (withdrawn) choose_lengths(candidates, plain, pass_cost_.value() * pass_seconds(costs));
}

void Pacer::add_probes(std::span<Candidate> candidates, const PlainStep& plain,
                       const CostModel& costs) {
  if (!opening_allowance_seconds_) {
    opening_allowance_seconds_ = kOpeningProbeSteps * plain.seconds;
    probe_allowance_seconds_ += *opening_allowance_seconds_;
  }
  bool pass_is_paid = std::ranges::any_of(candidates, &Candidate::length);
  bool saving_up = false;
  for (Candidate& candidate : candidates) {
    if (candidate.length > 0) continue;
    const double probe = pass_cost_.value() * (decode_seconds(costs, *candidate.sequence) +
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
    candidate.is_probe = true;
  }
  // An allowance that is not needed does not pile up, or a later request would pay for it at once.
  double& opening = *opening_allowance_seconds_;
  opening = std::clamp(probe_allowance_seconds_, 0.0, opening);
  if (!saving_up) probe_allowance_seconds_ = std::min(probe_allowance_seconds_, opening);
}

double Pacer::backlog_seconds(const Candidate& candidate, const CostModel& costs) const {
  const int backlog = candidate.outlook.backlog;
  if (backlog == 0) return 0;
  return backlog_cost_.value() * (prefill_seconds(costs, candidate, backlog) +
                                  (backlog > kTrivialBacklog ? pass_seconds(costs) : 0));
}

// Computes as much of the backlog as this step has time for, and returns whether that was all.
bool Pacer::catch_up(Candidate& candidate, const CostModel& costs) {
  if (catch_up_seconds_left_ <= 0) return false;
  const Sequence& sequence = *candidate.sequence;
  int& backlog = candidate.outlook.backlog;
  backlog = drafter_.outlook(sequence, {}).backlog;  // Another sample's work may have shortened it.
  if (backlog <= kTrivialBacklog) return true;

  const double part = std::min(catch_up_seconds_left_ / backlog_seconds(candidate, costs), 1.0);
  const int count =
      std::min(std::max(static_cast<int>(part * backlog), kMinCatchUpPositions), backlog);
  const double start = now_seconds_();
  drafter_.catch_up(sequence, count);
  const double seconds = now_seconds_() - start;
  backlog_cost_.observe(seconds, pass_seconds(costs) + prefill_seconds(costs, candidate, count));
  catch_up_seconds_left_ -= seconds;
  backlog -= count;
  return backlog <= kTrivialBacklog;
}

void Pacer::propose(std::span<Proposal> proposals, std::span<const Candidate> candidates,
                    const CostModel& costs) {
  int passes = 0;
  double target_seconds = 0;
  for (const Candidate& candidate : candidates) {
    if (candidate.length == 0) continue;
    int rows = candidate.length + candidate.outlook.backlog;
    passes = std::max(passes, candidate.length);
    for (const Candidate::Branch& branch : candidate.branches) {
      rows += branch.length - 1;
      passes = std::max(passes, branch.length);
    }
    target_seconds += rows * decode_seconds(costs, *candidate.sequence);
  }
  const double start = now_seconds_();
  drafter_.propose(proposals);
  pass_cost_.observe(now_seconds_() - start, target_seconds + passes * pass_seconds(costs));
}

}  // namespace plait::speculation
