// Drafts with a smaller model that has the target's tokenizer.
#pragma once
#include <memory>

#include "backend/backend.h"
#include "kv/page_pool.h"
#include "program/program.h"
#include "speculation/draft_sampler.h"
#include "speculation/drafter.h"

namespace plait::speculation {

struct DraftModel {
  std::unique_ptr<backend::Executor> executor;
  backend::Capacity capacity;
  program::CacheLayout layout;
  int vocabulary;
  int context_tokens;
  double relative_cost;
};

std::unique_ptr<Drafter> make_small_drafter(DraftModel model, DraftSampler sampler, int slots,
                                            kv::Reuse reuse);

}  // namespace plait::speculation
