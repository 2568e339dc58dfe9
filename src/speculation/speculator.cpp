#include "speculation/speculator.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/log.h"

namespace plait::speculation {
namespace {

constexpr double kSequenceEvidenceDecay = 0.93;
constexpr double kOverallEvidenceDecay = 0.995;

constexpr int kMissesBeforeRest = 16;
constexpr int kFirstRestSteps = 1024;  // Each rest in a row is twice as long as the last.
constexpr int kMaxRestDoublings = 5;

// A step with drafts cannot be queued, and nor can the next, which costs about this much of a step.
constexpr double kStepsLostUnqueued = 0.2;
// A drafter may underrate its drafts, so it is asked for those that seem half as good as they must.
constexpr double kReachMargin = 0.5;
constexpr double kSureProbability = 0.9;

bool can_draft_for(const Sequence& sequence) {
  return sequence.is_decoding() && !sequence.is_blocked;
}

}  // namespace

Speculator::Speculator(std::unique_ptr<Drafter> drafter, Options options,
                       std::unique_ptr<Speculator> fallback)
    : drafter_(std::move(drafter)),
      options_(std::move(options)),
      fallback_(std::move(fallback)),
      pacer_(*drafter_, options_.now_seconds),
      slots_(options_.slots),
      proposals_(options_.slots + options_.branches) {}

void Speculator::offer_drafts(scheduler::Scheduler& scheduler) {
  follow_slots(scheduler);
  for (Slot& slot : slots_) slot.offered = {};
  if (!is_idle()) use_drafter([&] { draft(scheduler); });
  if (!fallback_) return;
  for (int slot = 0; slot < options_.slots; ++slot) {
    fallback_->slots_[slot].taken = slots_[slot].offered;
  }
  fallback_->offer_drafts(scheduler);
}

void Speculator::use_drafter(const std::function<void()>& use) {
  try {
    use();
  } catch (const EngineFailure&) {
    throw;
  } catch (const std::exception& fault) {
    // The drafter's state cannot be trusted now, but no request depends on it.
    log::error("A drafter failed, so it is off from now on: {}", fault.what());
    has_failed_ = true;
  }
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

void Speculator::note_end(const Sequence& sequence) {
  if (slots_[sequence.slot].sample == sequence.sample) judge(slots_[sequence.slot], sequence);
  if (!has_failed_) use_drafter([&] { drafter_->remember(sequence); });
  if (fallback_) fallback_->note_end(sequence);
}

void Speculator::learn(const scheduler::Scheduler& scheduler, const scheduler::Step& step,
                       double seconds) {
  follow_slots(scheduler);
  pacer_.note_step(seconds);
  for (const int slot : step.slots) {
    if (slots_[slot].sequence != nullptr) judge(slots_[slot], *slots_[slot].sequence);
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
    slot.paths.clear();
    slot.has_declined = false;
  }
  if (fallback_) fallback_->follow_slots(scheduler);
}

// Compares the drafts with the tokens that were committed, so it does not matter how many of the
// drafts the step took.
void Speculator::judge(Slot& slot, const Sequence& sequence) {
  if (slot.paths.empty()) return;
  slot.acceptance.decay(kSequenceEvidenceDecay);
  acceptance_.decay(kOverallEvidenceDecay);
  const auto came = std::span(sequence.tokens).subspan(slot.position);
  bool any_right = false;
  for (const DraftPath& path : slot.paths) {
    const auto ends = std::ranges::mismatch(path.tokens, came);
    const int right = static_cast<int>(ends.in1 - path.tokens.begin()) - path.shared;
    if (right < 0) continue;
    const bool missed = ends.in1 != path.tokens.end() && ends.in2 != came.end();
    const auto grades = std::span(path.grades).subspan(path.shared);
    slot.acceptance.record(grades, right, missed);
    acceptance_.record(grades, right, missed);
    any_right |= right > 0;
  }
  slot.paths.clear();
  if (any_right) {
    misses_in_a_row_ = rests_in_a_row_ = 0;
  } else if (!came.empty() && options_.may_rest) {
    ++misses_in_a_row_;
  }
}

void Speculator::draft(scheduler::Scheduler& scheduler) {
  // Beside a prefill, drafts would save no steps and would only take rows from it.
  const bool adaptive = options_.fixed_length == 0;
  const auto is_prefilling = [](const Sequence* sequence) {
    return !sequence->is_decoding() && !sequence->is_blocked && !sequence->awaits_image();
  };
  if (adaptive && std::ranges::any_of(scheduler.running(), is_prefilling)) return;

  const PlainStep plain = plain_step(scheduler);
  list_candidates(scheduler, plain);
  if (candidates_.empty()) return;
  if (adaptive) {
    const bool breaks_queue = options_.steps_can_queue && lets_steps_queue();
    pacer_.choose(candidates_, plain, scheduler.costs(),
                  breaks_queue ? kStepsLostUnqueued * plain.seconds : 0);
  } else {
    choose_fixed_lengths(candidates_, plain, options_.fixed_length);
  }
  std::span<Proposal> proposals = list_proposals();
  if (proposals.empty()) return;
  pacer_.propose(proposals, candidates_, scheduler.costs());
  for (const Candidate& candidate : candidates_) {
    if (candidate.length == 0) continue;
    offer(scheduler, candidate, proposals.first(1 + candidate.branches.size()));
    proposals = proposals.subspan(1 + candidate.branches.size());
  }
}

// With a fixed length nothing is probed, so no rates can be compared.
bool Speculator::yields_to_fallback(const Candidate& candidate) const {
  if (!fallback_ || fallback_->is_idle()) return false;
  if (options_.fixed_length > 0) {
    return candidate.outlook.grade(0, 0) < grade_of_probability(kSureProbability);
  }
  const Slot& theirs = fallback_->slots_[candidate.sequence->slot];
  if (theirs.has_declined || candidate.rate(0, 0) >= kSureProbability) return false;
  const AcceptanceRates usual = fallback_->acceptance_.rates(fallback_->options_.untried_rate);
  return candidate.rate(0, 0) < theirs.acceptance.rates(usual)[grade_at_depth(0)];
}

PlainStep Speculator::plain_step(const scheduler::Scheduler& scheduler) const {
  PlainStep plain{.tokens = 0,
                  .seconds = pass_seconds(scheduler.costs()),
                  .spare_rows = options_.step_tokens,
                  .spare_branches = options_.branches};
  for (const Sequence* sequence : scheduler.running()) {
    if (!can_draft_for(*sequence)) continue;
    ++plain.tokens;
    plain.seconds += decode_seconds(scheduler.costs(), *sequence);
    plain.spare_rows -= 1 + slots_[sequence->slot].taken.rows;
    plain.spare_branches -= slots_[sequence->slot].taken.branches;
  }
  return plain;
}

void Speculator::list_candidates(const scheduler::Scheduler& scheduler, const PlainStep& plain) {
  const AcceptanceRates usual = acceptance_.rates(options_.untried_rate);
  candidates_.clear();
  for (const Sequence* sequence : scheduler.running()) {
    Slot& slot = slots_[sequence->slot];
    if (sequence->draft_room() == 0 || slot.taken.rows > 0) continue;
    slot.has_declined = true;
    Candidate candidate = pacer_.priced(*sequence, scheduler.costs());
    DraftLimits limits{.length = options_.fixed_length,
                       .width = options_.tree_width,
                       .matcher = options_.matcher_of(sequence->sample),
                       .stops = options_.stops_of(sequence->sample.request)};
    if (options_.fixed_length == 0) {
      limits.length = std::clamp(2 * plain.spare_rows / plain.tokens, 1, kMaxAdaptiveDrafts);
      limits.min_reach = kReachMargin * candidate.seconds_per_draft * plain.tokens / plain.seconds;
    }
    limits.length = std::min(limits.length, sequence->draft_room());
    candidate.outlook = drafter_->outlook(*sequence, limits);
    int& max_drafts = candidate.outlook.max_drafts;
    if (max_drafts == 0) continue;
    candidate.rates = slot.acceptance.rates(usual);
    max_drafts = yields_to_fallback(candidate) ? 0 : std::min(max_drafts, sequence->draft_room());
    candidates_.push_back(std::move(candidate));
  }
}

std::span<Proposal> Speculator::list_proposals() {
  size_t count = 0;
  for (const Candidate& candidate : candidates_) {
    if (candidate.length == 0) continue;
    const Sequence& sequence = *candidate.sequence;
    const auto add = [&](int rank, int length, size_t branches) {
      Proposal& proposal = proposals_[count++];
      proposal.sequence = &sequence;
      proposal.settings = &options_.settings_of(sequence.sample.request);
      proposal.matcher = options_.matcher_of(sequence.sample);
      proposal.length = length;
      proposal.tokens.clear();
      proposal.rank = rank;
      proposal.branches = std::span(proposals_).subspan(count, branches);
    };
    add(0, candidate.length, candidate.branches.size());
    for (const auto& [rank, length] : candidate.branches) add(rank, length, 0);
  }
  return std::span(proposals_).first(count);
}

void Speculator::offer(scheduler::Scheduler& scheduler, const Candidate& candidate,
                       std::span<Proposal> tree) {
  const int index = candidate.sequence->slot;
  Slot& slot = slots_[index];
  slot.position = candidate.sequence->known();
  slot.paths.clear();
  for (Proposal& proposal : tree) {
    std::vector<TokenId>& tokens = proposal.tokens;
    if (proposal.matcher) tokens.resize(proposal.matcher->count_allowed(tokens));
    DraftPath path{.tokens = tokens, .shared = candidate.outlook.shared(proposal.rank)};
    const int length = static_cast<int>(tokens.size());
    if (length <= path.shared && proposal.rank == 0) return;
    if (length <= path.shared) continue;
    for (int depth = 0; depth < length; ++depth) {
      path.grades.push_back(candidate.outlook.grade(proposal.rank, depth));
    }
    slot.paths.push_back(std::move(path));
    if (candidate.is_probe) return;
    slot.has_declined = false;
    if (proposal.rank == 0) {
      scheduler.offer_drafts(index, tokens);
      slot.offered.rows = length;
    } else {
      scheduler.offer_branch(index, tokens);
      slot.offered = {slot.offered.rows + 1 + length, slot.offered.branches + 1};
    }
  }
}

}  // namespace plait::speculation
