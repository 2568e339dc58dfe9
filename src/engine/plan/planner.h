// Chooses the sizes that options leave open, so that everything fits the budgets.
#pragma once
#include <span>
#include <vector>

#include "backend/backend.h"
#include "engine/device/device.h"
#include "engine/load/model_spec.h"
#include "plait/memory_plan.h"

namespace plait::engine {

inline constexpr int kStepTokens = 512;  // Larger steps make the CPU kernels no faster.

struct Plan {
  MemoryPlan memory;
  std::vector<backend::Capacity> capacities;  // One for each model.
  int samplers = 0;                           // Threads that sample at once.
  bool passes_buffer_limit = false;           // Of a GPU. Never so in a plan that is given out.
};

// The first model is the one served. The others run beside it, on the same tokens,
// except that an embedding model has sizes of its own. Sets each program's cpu_layers. `budget` is
// that of this process's main memory.
// Throws an Error, with every term of the sum, if the options that are set cannot be met.
Plan make_plan(const EngineConfig& config, std::span<ModelSpec> models, const Device& device,
               const Budget& budget);

}  // namespace plait::engine
