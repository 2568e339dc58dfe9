// Offers each sequence its drafts before a step, and learns how often they are right.
#pragma once
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "scheduler/scheduler.h"
#include "speculation/acceptance.h"
#include "speculation/draft_lengths.h"
#include "speculation/drafter.h"
#include "speculation/pacer.h"

namespace plait::speculation {

// With a fixed length, every answer gets that many drafts wherever they fit. Otherwise a Pacer
// chooses.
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
    std::function<std::span<const TokenId>(scheduler::RequestId)> stops_of = [](auto) {
      return std::span<const TokenId>();
    };
    int tree_width = 1;
    int branches = 0;  // As in scheduler::Limits.
    double untried_rate = kUntriedRate;
    bool steps_can_queue = false;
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
  // Call this from scheduler::Limits::on_end.
  void note_end(const Sequence& sequence);
  // Call this after complete(), with the same `seconds`.
  void learn(const scheduler::Scheduler& scheduler, const scheduler::Step& step, double seconds);
  // Forgets samples that no longer run. Callers need it only when one scheduler replaces another.
  void follow_slots(const scheduler::Scheduler& scheduler);

 private:
  struct Slot {
    const Sequence* sequence = nullptr;
    std::optional<scheduler::SampleId> sample;
    Acceptance acceptance;
    // These two describe the last tree, until it is judged.
    std::vector<DraftPath> paths;
    int position = 0;

    // These two describe the step that is being prepared. `taken` counts the rows and the branches
    // that the sequence has from the drafter in front.
    struct Share {
      int rows = 0;
      int branches = 0;
    };
    Share offered;
    Share taken;
    bool has_declined = false;  // It got no drafts the last time that it was not taken.
  };

  void use_drafter(const std::function<void()>& use);
  void draft(scheduler::Scheduler& scheduler);
  bool is_idle() const { return has_failed_ || rest_steps_left_ > 0; }
  bool yields_to_fallback(const Candidate& candidate) const;
  void judge(Slot& slot, const Sequence& sequence);
  PlainStep plain_step(const scheduler::Scheduler& scheduler) const;
  void list_candidates(const scheduler::Scheduler& scheduler, const PlainStep& plain);
  std::span<Proposal> list_proposals();
  void offer(scheduler::Scheduler& scheduler, const Candidate& candidate, std::span<Proposal> tree);

  std::unique_ptr<Drafter> drafter_;
  bool has_failed_ = false;
  Options options_;
  std::unique_ptr<Speculator> fallback_;
  Pacer pacer_;
  int misses_in_a_row_ = 0;
  int rests_in_a_row_ = 0;
  int rest_steps_left_ = 0;
  std::vector<Slot> slots_;
  Acceptance acceptance_;

  // These describe the step that is being prepared.
  std::vector<Candidate> candidates_;
  std::vector<Proposal> proposals_;
};

}  // namespace plait::speculation
