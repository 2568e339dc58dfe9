// The one interface behind every way of guessing a sequence's next tokens.
#pragma once
#include <span>
#include <vector>

#include "backend/backend.h"
#include "base/types.h"
#include "grammar/matcher.h"
#include "sampling/sampler.h"
#include "scheduler/sequence.h"

namespace plait::speculation {

using scheduler::Sequence;

class FeatureStore;

// What a drafter could do for a sequence just now.
struct Outlook {
  int max_drafts = 0;
  // The drafter must first compute this many known positions, besides the one that yields a draft.
  int backlog = 0;
  // The grade is the drafter's confidence, and an acceptance rate is learned for each. The first
  // draft has this grade, the next has one more, and so on. A drafter that cannot tell its good
  // guesses from its bad ones leaves it at 0.
  int grade = 0;
};

struct Proposal {
  const Sequence* sequence = nullptr;
  const sampling::Settings* settings = nullptr;
  int length = 0;                       // It is from 1 to the outlook's max_drafts.
  std::vector<TokenId> tokens;          // The drafter adds up to `length` drafts here.
  grammar::Matcher* matcher = nullptr;  // It is null unless the answer is constrained.
};

// A drafter keeps its state by Sequence::slot. Until forget(slot), the slot's tokens only grow.
// Drafts change the speed and never the text, so one that is short of memory may just guess less.
//
// Between two steps the calls are: observe(), forget(), outlook(), catch_up(), propose(). A
// sequence may go many steps without the last two, so costly work belongs in them.
class Drafter {
 public:
  virtual ~Drafter() = default;

  // A first guess at the time of a pass, as a fraction of the target model's over the same rows.
  virtual double relative_cost() const = 0;
  virtual double relative_prefill_cost() const { return relative_cost(); }  // That of a backlog.
  // A step that is queued behind another takes no drafts, and hides the last batch from observe().
  virtual bool lets_steps_queue() const { return false; }

  // This is called as soon as the target has run a batch, and before any of its tokens is
  // committed.
  virtual void observe(const backend::Batch& /*batch*/, backend::Executor& /*target*/) {}

  // What a draft head keeps beside the target's pages, and so has to be saved with them.
  virtual FeatureStore* features() { return nullptr; }

  // The slot's sample has ended or was preempted. It may be one that the drafter never saw.
  virtual void forget(int slot) = 0;

  // This is called only for sequences that are decoding, and must be cheap.
  virtual Outlook outlook(const Sequence& sequence) = 0;

  // Computes up to `positions` of the backlog.
  virtual void catch_up(const Sequence& /*sequence*/, int /*positions*/) {}

  // Computes whatever backlog is left, and drafts for all the sequences as one batch.
  virtual void propose(std::span<Proposal> proposals) = 0;
};

}  // namespace plait::speculation
