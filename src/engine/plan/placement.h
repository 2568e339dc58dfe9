// Divides a model's layers and experts between the CPU and a GPU.
#pragma once
#include <functional>

#include "engine/plan/accounting.h"

namespace plait::engine {

// Sets the placement of each of the group's models. The GPU keeps room for `essential_tokens` of KV
// cache if it can. `min_pool_tokens` gives the smallest cache that will do for a size of step.
void place_layers(const EngineConfig& config, const ModelGroup& group,
                  const MemoryAccounting& accounting, int essential_tokens,
                  const std::function<int(int step_tokens)>& min_pool_tokens);

}  // namespace plait::engine
