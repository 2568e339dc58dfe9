// The one interface behind every way of guessing a sequence's next tokens.
#pragma once
#include <algorithm>
#include <span>
#include <vector>

#include "backend/backend.h"
#include "base/types.h"
#include "grammar/matcher.h"
#include "sampling/sampler.h"
#include "scheduler/sequence.h"
#include "speculation/acceptance.h"

namespace plait::speculation {

using scheduler::Sequence;

class FeatureStore;

// Drafts form a tree. Its paths from the root have ranks: the trunk is 0, and the branches follow,
// best first.
struct DraftPath {
  std::vector<TokenId> tokens;
  std::vector<int> grades;  // Each token has one.
  int shared = 0;           // A branch has so many of the trunk's tokens.
};

// How much of a tree could be of use, and what the request allows in it.
struct DraftLimits {
  int length = 1;
  int width = 1;                        // The most paths.
  double min_reach = 0;                 // A draft that is less likely to be accepted cannot pay.
  grammar::Matcher* matcher = nullptr;  // It is null unless the answer is constrained.
  std::span<const TokenId> stops;       // Nothing follows these. They are sorted.
};

// What a drafter could do for a sequence just now.
struct Outlook {
  int max_drafts = 0;  // On any path.
  // The drafter must first compute this many known positions, besides the one that yields a draft.
  int backlog = 0;
  int width = 1;
  // A drafter whose guesses cost nothing makes them at once, and they last until propose(). Any
  // other tree's branches begin with the drafter's next choices for the first draft.
  std::span<const DraftPath> paths;

  int shared(int rank) const { return paths.empty() ? 0 : paths[rank].shared; }
  int max_length(int rank) const {
    return paths.empty() ? max_drafts
                         : std::min(max_drafts, static_cast<int>(paths[rank].tokens.size()));
  }
  int grade(int rank, int depth) const {
    if (!paths.empty()) return paths[rank].grades[depth];
    return rank > 0 && depth == 0 ? grade_of_choice(rank) : grade_at_depth(depth);
  }
};

// One path of a sequence's tree.
struct Proposal {
  const Sequence* sequence = nullptr;
  const sampling::Settings* settings = nullptr;
  int length = 0;                       // It is from 1 to the outlook's max_length().
  std::vector<TokenId> tokens;          // The drafter adds up to `length` drafts here.
  grammar::Matcher* matcher = nullptr;  // It is null unless the answer is constrained.
  int rank = 0;
  std::span<Proposal> branches;  // A trunk's branches are the proposals that follow it.
  std::vector<float> features;   // A draft head sampled the last token from these.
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

  // The sequence has its whole answer. This is called in the middle of a step.
  virtual void remember(const Sequence& /*sequence*/) {}
  // The slot's sample has ended or was preempted. It may be one that the drafter never saw.
  virtual void forget(int slot) = 0;

  // This is called only for sequences that are decoding, and must be cheap.
  virtual Outlook outlook(const Sequence& sequence, const DraftLimits& limits) = 0;

  // Computes up to `positions` of the backlog.
  virtual void catch_up(const Sequence& /*sequence*/, int /*positions*/) {}

  // Computes whatever backlog is left, and drafts for all the sequences as one batch.
  virtual void propose(std::span<Proposal> proposals) = 0;
};

}  // namespace plait::speculation
