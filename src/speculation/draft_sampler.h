// Draws drafts with the target's chain and noise, so that equal logits give an equal token.
#pragma once
#include <span>
#include <vector>

#include "sampling/sampler.h"
#include "speculation/drafter.h"

namespace plait::speculation {

class DraftSampler {
 public:
  DraftSampler(int target_vocabulary, int usable_ids);
  static std::int64_t memory_bytes(int target_vocabulary);

  // Adds a token to the proposal. `logits` are by the target's ids, and may be padded to another
  // width. If they make no distribution, it adds none and returns false.
  bool extend(Proposal& proposal, std::span<const float> logits);

 private:
  sampling::Sampler sampler_;
  std::vector<float> widened_;
  std::vector<TokenId> answer_;
};

}  // namespace plait::speculation
