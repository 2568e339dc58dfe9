// Decides before each step how many drafts each sequence gets, and learns how often they are right.
#pragma once
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "scheduler/scheduler.h"
#include "speculation/acceptance.h"
#include "speculation/draft_lengths.h"
#include "speculation/drafter.h"

namespace plait::speculation {

// With a fixed length, every answer gets that many drafts wherever they fit.
//
// Otherwise a sequence gets those that are expected to pay, and a drafter's backlog is computed
// only if the rest of the answer should repay it. Sequences that get none are probed: one draft is
// made, not offered, and compared with the token that comes. Probes have a small allowance of
// time, which is about all that a useless drafter can cost.
//
// A costlier drafter may stand behind this one, as its fallback. It drafts for the sequences that
// this one has nothing for, or is less often right about.
class Speculator {
 public:
  struct Options {
    int fixed_length;  // At 0, lengths are adaptive.
    int slots;
    int step_tokens;
    std::function<const sampling::Settings&(scheduler::RequestId)> settings_of;
    std::function<double()> now_seconds;
    // It gives null for a sample that is not constrained.
    std::function<grammar::Matcher*(scheduler::SampleId)> matcher_of = [](auto) { return nullptr; };
    double untried_rate = kUntriedRate;
    // A drafter that keeps missing is left out for a while, so that steps can be queued.
    bool may_rest = false;
  };

  Speculator(std::unique_ptr<Drafter> drafter, Options options,
             std::unique_ptr<Speculator> fallback = nullptr);

  // Call this before plan(). If the drafter throws, it is never used again, and no request fails.
  void offer_drafts(scheduler::Scheduler& scheduler);
  // Call this as soon as the target has run the step's batch.
  void observe(const backend::Batch& batch, backend::Executor& target);
  bool lets_steps_queue() const;
  // Call this after complete(), with the same `seconds`.
  void learn(const scheduler::Scheduler& scheduler, const scheduler::Step& step, double seconds);
  // Forgets samples that no longer run. Callers need it only when one scheduler replaces another.
  void follow_slots(const scheduler::Scheduler& scheduler);

 private:
  struct Slot {
    const Sequence* sequence = nullptr;
    std::optional<scheduler::SampleId> sample;
    Acceptance acceptance;
    // These four describe the last proposal, until it is judged.
    std::vector<TokenId> drafts;
    int position = 0;
    int grade = 0;
    bool is_probe = false;

    int offered = 0;  // The drafts that it was offered, the last time that it was not taken.
    int taken = 0;    // The drafts that it has for this step from the drafter in front.
  };

  // A moving average of the drafter's time over the target's time for the same work.
  class CostRatio {
   public:
    explicit CostRatio(double guess) : value_(guess) {}
    void observe(double seconds, double target_seconds);
    double value() const { return value_; }

   private:
    double value_;
    int observations_ = 0;
  };

  void draft(scheduler::Scheduler& scheduler);
  bool is_idle() const { return has_failed_ || rest_steps_left_ > 0; }
  bool yields_to_fallback(const Candidate& candidate) const;
  void judge(Slot& slot);
  PlainStep list_candidates(const scheduler::Scheduler& scheduler);
  void choose_fixed(int spare_rows);
  void choose_adaptively(const PlainStep& plain, const scheduler::CostModel& costs);
  void add_probes(const PlainStep& plain, const scheduler::CostModel& costs);
  double backlog_seconds(const Candidate& candidate, const scheduler::CostModel& costs) const;
  bool catch_up(Candidate& candidate, const scheduler::CostModel& costs);
  void propose(scheduler::Scheduler& scheduler);

  std::unique_ptr<Drafter> drafter_;
  bool has_failed_ = false;
  Options options_;
  std::unique_ptr<Speculator> fallback_;
  int misses_in_a_row_ = 0;
  int rests_in_a_row_ = 0;
  int rest_steps_left_ = 0;
  std::vector<Slot> slots_;
  Acceptance acceptance_;
  CostRatio pass_cost_;
  CostRatio backlog_cost_;
  double probe_allowance_seconds_ = 0;
  // A first allowance is given once. This is what is left of it.
  std::optional<double> opening_allowance_seconds_;

  // These describe the step that is being prepared.
  double catch_up_seconds_left_ = 0;
  std::vector<Candidate> candidates_;
  std::vector<Proposal> proposals_;
};

}  // namespace plait::speculation
