// Weighs a drafter's time against the time that its drafts save.
#pragma once
#include <functional>
#include <optional>
#include <span>

#include "scheduler/cost_model.h"
#include "speculation/draft_lengths.h"
#include "speculation/drafter.h"

namespace plait::speculation {

// The target's time for a step without rows, and for the row of a sequence that decodes.
double pass_seconds(const scheduler::CostModel& costs);
double decode_seconds(const scheduler::CostModel& costs, const Sequence& sequence);

// A sequence gets the drafts that are expected to pay, and a drafter's backlog is computed only if
// the rest of the answer should repay it. Sequences that get none are probed: one draft is made,
// not offered, and compared with the token that comes. Probes have a small allowance of time, which
// is about all that a useless drafter can cost.
class Pacer {
 public:
  // The drafter must outlive it.
  Pacer(Drafter& drafter, std::function<double()> now_seconds);

  Candidate priced(const Sequence& sequence, const scheduler::CostModel& costs) const;
  // Makes each candidate's choice. There are no drafts unless they save `min_saved_seconds`.
  void choose(std::span<Candidate> candidates, const PlainStep& plain,
              const scheduler::CostModel& costs, double min_saved_seconds);
  // Runs the drafter on the proposals that were made of the candidates, and times it.
  void propose(std::span<Proposal> proposals, std::span<const Candidate> candidates,
               const scheduler::CostModel& costs);
  void note_step(double seconds);

 private:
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

  void withdraw_costly_backlogs(std::span<Candidate> candidates, const PlainStep& plain,
                                const scheduler::CostModel& costs, double saved_seconds);
  void add_probes(std::span<Candidate> candidates, const PlainStep& plain,
                  const scheduler::CostModel& costs);
  double backlog_seconds(const Candidate& candidate, const scheduler::CostModel& costs) const;
  bool catch_up(Candidate& candidate, const scheduler::CostModel& costs);

  Drafter& drafter_;
  std::function<double()> now_seconds_;
  CostRatio pass_cost_;
  CostRatio backlog_cost_;
  double probe_allowance_seconds_ = 0;
  // A first allowance is given once. This is what is left of it.
  std::optional<double> opening_allowance_seconds_;
  double catch_up_seconds_left_ = 0;  // In the step that is being prepared.
};

}  // namespace plait::speculation
