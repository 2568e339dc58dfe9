// Drafts with a smaller model that has the target's tokenizer.
#pragma once
#include <memory>

#include "speculation/draft_sampler.h"
#include "speculation/model_drafter.h"

namespace plait::speculation {

std::unique_ptr<Drafter> make_small_drafter(DraftModel model, DraftSampler sampler, int slots,
                                            kv::Reuse reuse);

}  // namespace plait::speculation
