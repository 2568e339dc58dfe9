// Draws drafts with the target's chain and noise.
#include "speculation/draft_sampler.h"

#include <algorithm>
#include <limits>

namespace plait::speculation {

DraftSampler::DraftSampler(int target_vocabulary, int usable_ids)
    : sampler_(target_vocabulary, usable_ids), widened_(target_vocabulary) {}

std::int64_t DraftSampler::memory_bytes(int target_vocabulary) {
  return sampling::Sampler::memory_bytes(target_vocabulary) +
         target_vocabulary * std::int64_t{sizeof(float)};
}

bool DraftSampler::extend(Proposal& proposal, std::span<const float> logits) {
  if (logits.size() < widened_.size()) {
    const auto padding = std::ranges::copy(logits, widened_.begin()).out;
    std::fill(padding, widened_.end(), -std::numeric_limits<float>::infinity());
    logits = widened_;
  }
  const Sequence& sequence = *proposal.sequence;
  const auto prompt = std::span(sequence.tokens).first(sequence.prompt_length);
  answer_.assign(sequence.tokens.begin() + sequence.prompt_length, sequence.tokens.end());
  answer_.insert(answer_.end(), proposal.tokens.begin(), proposal.tokens.end());
  const auto drawn = sampler_.sample(logits.first(widened_.size()), *proposal.settings,
                                     {prompt, answer_, sequence.sample.index});
  if (drawn) proposal.tokens.push_back(drawn->chosen.token);
  return drawn.has_value();
}

}  // namespace plait::speculation
