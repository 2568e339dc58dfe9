// Drafts with Medusa's heads, which guess all their tokens from one hidden state.
#pragma once
#include <memory>

#include "speculation/draft_sampler.h"
#include "speculation/feature_store.h"
#include "speculation/model_drafter.h"

namespace plait::speculation {

std::unique_ptr<Drafter> make_medusa_drafter(DraftModel model, int heads,
                                             std::unique_ptr<FeatureStore> features,
                                             DraftSampler sampler);

}  // namespace plait::speculation
