#include "engine/plan/placement.h"

#include <algorithm>
#include <climits>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/log.h"
#include "base/platform.h"
#include "base/units.h"
#include "engine/load/mtp_head.h"
#include "program/split_experts.h"

namespace plait::engine {
namespace {

class Placer {
 public:
  Placer(const EngineConfig& config, const ModelGroup& group, const MemoryAccounting& accounting,
         int essential_tokens, std::function<int(int)> min_pool_tokens)
      : config_(config),
        group_(group),
        sizes_(group.sizes),
        accounting_(accounting),
        layers_(accounting.layers()),
        essential_tokens_(essential_tokens),
        min_pool_tokens_(std::move(min_pool_tokens)) {}

  void place() { put_on_gpu(split_if_able()); }

 private:
  struct Split {
    int gpu_layers;
    int cpu_experts;
  };

  // A drafter is small and runs often, so it is on the GPU if any layer is. A baseline is large,
  // and should not depend on the device that it measures.
  void put_on_gpu(Split split) {
    for (ModelSpec* model : group_.members()) {
      if (model->head_kind == models::DraftHeadKind::mtp) {
        place_mtp_head(*model, group_.main);
      } else if (split.gpu_layers == 0 || model->role == ModelRole::baseline) {
        model->placement = {.cpu_layers = INT_MAX};
      } else if (model == &group_.main || model->borrows_weights) {
        model->placement = {std::max(layers_ - split.gpu_layers, 0), split.cpu_experts};
      } else {
        model->placement = {};
      }
    }
  }

  // Lists the splits that the options leave open, from the least on the GPU to the most. Experts
  // come last, since a token reads few of their bytes.
  std::vector<Split> open_splits() const {
    const int most_layers = std::min(sizes_.gpu_layers.value_or(layers_), layers_);
    const int routed = program::count_routed_layers(group_.main.program, layers_ - most_layers);
    const int most_experts = sizes_.cpu_experts.value_or(routed);
    std::vector<Split> splits;
    for (int gpu_layers = sizes_.gpu_layers ? most_layers : 0; gpu_layers < most_layers;
         ++gpu_layers) {
      splits.push_back({gpu_layers, most_experts});
    }
    for (int cpu_experts = most_experts; cpu_experts >= sizes_.cpu_experts.value_or(0);
         --cpu_experts) {
      splits.push_back({most_layers, cpu_experts});
    }
    return splits;
  }

  // A GPU's back end refuses a few shapes. Under --device auto, such a model runs on the CPU.
  Split split_if_able() {
    try {
      const Split split = choose_split();
      if (kIsWeb && !sizes_.gpu_layers && split.gpu_layers < layers_) explain(split);
      return split;
    } catch (const Error& refusal) {
      if (sizes_.gpu_layers || (config_.device != "auto" && group_.is_served)) throw;
      log::warning("{} runs on the CPU. {}", group_.main.files.name(), refusal.what());
      return {0, 0};
    }
  }

  // In a browser the budget is only a guess, and no table of the plan is printed.
  void explain(Split split) const {
    log::warning(
        "{} of the {} layers of {} run on the CPU, since the GPU's budget of {} holds no more. If "
        "it has more memory, raise gpuMemoryBytes.",
        layers_ - split.gpu_layers, layers_, group_.main.files.name(),
        format_bytes(accounting_.places()[1].budget.bytes));
  }

  // Gives the GPU as much as leaves it room for the essential KV cache. If main memory
  // cannot hold the rest, it gives more, and the cache shrinks.
  Split choose_split() {
    const std::vector<Split> splits = open_splits();
    const int last = static_cast<int>(splits.size()) - 1;
    if (last == 0) return splits[0];
    const int essential = std::max(min_pool_tokens_(kStepTokens), essential_tokens_);
    int roomy = 0;
    for (int upper = last; roomy < upper;) {
      const int middle = upper == last ? upper : upper - (upper - roomy) / 2;
      put_on_gpu(splits[middle]);
      const MemoryPlan::Place gpu = accounting_.plan(kStepTokens, essential).memory.places[1];
      if (gpu.total_bytes <= gpu.budget_bytes) {
        roomy = middle;
      } else {
        upper = middle - 1;
      }
    }
    const int min_tokens = min_pool_tokens_(kMinStepTokens);
    for (int index = roomy; index <= last; ++index) {
      put_on_gpu(splits[index]);
      const MemoryPlan memory = accounting_.plan(kMinStepTokens, min_tokens).memory;
      if (!first_over_budget(memory)) return splits[index];
      if (memory.places[1].total_bytes > memory.places[1].budget_bytes) {
        return splits[std::max(index - 1, 0)];
      }
    }
    return splits[last];
  }

  const EngineConfig& config_;
  const ModelGroup& group_;
  const SizeOptions& sizes_;
  const MemoryAccounting& accounting_;
  int layers_;
  int essential_tokens_;
  std::function<int(int)> min_pool_tokens_;
};

}  // namespace

void place_layers(const EngineConfig& config, const ModelGroup& group,
                  const MemoryAccounting& accounting, int essential_tokens,
                  const std::function<int(int step_tokens)>& min_pool_tokens) {
  Placer(config, group, accounting, essential_tokens, min_pool_tokens).place();
}

}  // namespace plait::engine
