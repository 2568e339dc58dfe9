// Drafts with an EAGLE head, of any version.
#pragma once
#include <memory>
#include <vector>

#include "speculation/draft_sampler.h"
#include "speculation/feature_store.h"
#include "speculation/model_drafter.h"

namespace plait::speculation {

// `target_ids` has the target's id for each of the draft head's logits, or is empty if they are the
// same.
std::unique_ptr<Drafter> make_eagle_drafter(DraftModel head, std::vector<TokenId> target_ids,
                                            std::unique_ptr<FeatureStore> features,
                                            DraftSampler sampler, int slots, kv::Reuse reuse);

}  // namespace plait::speculation
