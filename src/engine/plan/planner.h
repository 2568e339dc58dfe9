// The memory planner: chooses the sizes that options leave open, so that everything fits.
//
// It asks the back end for the exact footprint of the programs that will run. A binary search finds
// the largest KV cache that the mode wants and the budgets allow. If that cache is too small, the
// prefill chunk is halved, which shrinks the activation buffers, and the search runs again.
#pragma once
#include <map>

#include "backend/backend.h"
#include "engine/device/device.h"
#include "engine/load/model_set.h"
#include "plait/memory_plan.h"
#include "scheduler/image_cache.h"

namespace plait::engine {

inline constexpr int kStepTokens = 512;        // Larger steps make the CPU kernels no faster.
inline constexpr int kMinStepTokens = 16;      // Smaller steps make prefill crawl.
inline constexpr int kLocalMaxTokens = 32768;  // The largest KV cache that local mode wants.

struct Plan {
  MemoryPlan memory;
  std::map<ModelRole, backend::Capacity> capacities;
  int step_tokens = 0;  // What the planner tried. An option may have set another prefill chunk.
  int samplers = 0;     // How many threads sample at once.
  int tree_width = 1;
  int branches = 0;  // The draft trees of one step may have this many between them.
  scheduler::ImageCache::Capacity image_rows;  // These two are as in scheduler::Limits.
  int min_step = 1;
  std::int64_t request_bytes = 0;  // See give_requests_the_rest().
  // A buffer would be larger than the GPU allows. make_plan() never returns such a plan.
  bool passes_buffer_limit = false;

  const backend::Capacity& capacity(const ModelSpec& model) const {
    return capacities.at(model.role);
  }
};

// Makes the plan, and sets each model's placement. `budget` is that of this process's main memory.
// If the options cannot be met, it throws an Error with the memory breakdown.
Plan make_plan(const EngineConfig& config, ModelSet& models, const Device& device,
               const Budget& budget);

// Does the same without its warning, or its check that a calibration would fit.
Plan plan_every_model(const EngineConfig& config, ModelSet& models, const Device& device,
                      const Budget& budget);

// Does what make_plan() does. But if the default quantization does not fit, this reads the models
// again at the best that does, down to q3. Any vision tower then gets what plan_with_tower() can
// give it. Unless options choose the drafter, it last adds the model's MTP head, if memory is to
// spare.
Plan make_plan_that_fits(const EngineConfig& config, Purpose purpose, ModelSet& models,
                         const Device& device, const Budget& budget);

// Gives a plan of make_plan()'s with a smaller KV cache, and all that decides the answers as it
// was. The models must have no second embedder.
Plan with_kv_cache(int tokens, const Plan& plan, const EngineConfig& config, ModelSet& models,
                   const Device& device, const Budget& budget);

// Names the quantization that make_plan_that_fits() would choose now, if that is not the default. A
// job that can be resumed records it, since free memory may differ the next time.
EngineConfig with_fitting_quantization(EngineConfig config);

}  // namespace plait::engine
