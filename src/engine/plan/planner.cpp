#include "engine/plan/planner.h"

#include <algorithm>
#include <climits>

#include "base/error.h"
#include "base/log.h"
#include "base/units.h"
#include "engine/options.h"
#include "engine/plan/accounting.h"
#include "engine/plan/embedding_sizes.h"
#include "engine/plan/refusal.h"

namespace plait::engine {
namespace {

constexpr int kMinStepTokens = 16;  // Smaller steps make prefill crawl.

constexpr int kMinPoolTokens = 256;         // A refusal is more use than a smaller pool.
constexpr int kEssentialPoolTokens = 4096;  // Up to here, the pool may take all that is left.
constexpr int kLocalLeastTokens = 8192;
constexpr int kLocalMostTokens = 32768;

// The largest whole number of pages, from `least` to `most` tokens, for which `holds` does; it must
// hold up to some size and then no more. `least` if it never holds.
template <class Condition>
int most_tokens(int least, int most, Condition holds) {
  while (least < most) {
    const int middle = round_up(least + (most - least) / 2 + 1, kPageTokens);
    if (holds(middle)) {
      least = middle;
    } else {
      most = middle - kPageTokens;
    }
  }
  return least;
}

class Planner {
 public:
  // `beside` is an embedding model's plan, which the result includes.
  Planner(const EngineConfig& config, std::span<ModelSpec> models, const Device& device,
          const Budget& budget, Plan beside = {})
      : config_(config),
        models_(models),
        sums_(config, models, device, budget, std::move(beside)),
        places_(sums_.places()),
        layers_(sums_.layers()),
        context_(sums_.context()) {}

  Plan plan() {
    if (context_ > models_[0].hparams.max_context) {
      fail(
          "--context-window-size is {}, but {} was made for at most {} tokens. Lower it, or leave "
          "it out.",
          format_count(context_), models_[0].files.name(),
          format_count(models_[0].hparams.max_context));
    }
    if (places_.back().rank > 0 && config_.gpu_layers.value_or(layers_) < layers_ &&
        config_.gpu_layers != 0) {
      fail("Each of several ranks keeps all of its layers on one device. Leave out --gpu-layers.");
    }
    if (can_split(places_))
      put_on_gpu(config_.gpu_layers ? *config_.gpu_layers : gpu_layers_if_able());

    const int wanted = wanted_pool_tokens();
    // Buffers give way for as long as that makes a real difference to a pool that is too small.
    for (int step_tokens = kStepTokens;; step_tokens /= 2) {
      const int least = least_pool_tokens(step_tokens, wanted);
      const int tokens = most_tokens(
          least, wanted, [&](int size) { return mode_allows(sums_.plan(step_tokens, size)); });
      Plan plan = sums_.plan(step_tokens, tokens);
      const MemoryPlan& memory = plan.memory;
      if (plan.passes_buffer_limit) {
        fail(
            "A KV cache of {} tokens for {} sequences needs larger buffers than the GPU allows. "
            "Lower --max-total-sequence-length, --context-window-size or --max-num-sequence.",
            format_count(tokens), format_count(memory.max_num_sequence));
      }
      const std::optional<size_t> too_small = overdrawn(memory);
      const bool is_last = step_tokens == kMinStepTokens;
      if (!too_small && (is_last || tokens >= std::min(wanted, kEssentialPoolTokens) ||
                         memory.kv_cache_bytes >= 4 * memory.buffers_bytes)) {
        return plan;
      }
      if (too_small && is_last) refuse_plan(config_, models_[0], places_, memory, *too_small);
    }
  }

 private:
  // A drafter is small and runs often, so it is on the GPU if any layer is. A baseline is large,
  // and should not depend on the device that it measures.
  void put_on_gpu(int gpu_layers) {
    for (ModelSpec& model : models_) {
      int& cpu_layers = model.program.cpu_layers;
      if (gpu_layers == 0 || model.is_baseline) {
        cpu_layers = INT_MAX;
      } else if (&model == models_.data() || model.borrows_weights) {
        cpu_layers = std::max(layers_ - gpu_layers, 0);
      } else {
        cpu_layers = 0;
      }
    }
  }

  // A GPU's back end refuses a few shapes. If nobody asked for that GPU, the CPU takes them.
  int gpu_layers_if_able() {
    try {
      return choose_gpu_layers();
    } catch (const Error& refusal) {
      if (config_.device != "auto") throw;
      log::warning("{} runs on the CPU. {}", models_[0].files.name(), refusal.what());
      return 0;
    }
  }

  // As many as leave the GPU room for the essential pool, or more if main memory needs the relief.
  int choose_gpu_layers() {
    const int wanted = wanted_pool_tokens();
    const int essential =
        std::max(least_pool_tokens(kStepTokens, wanted), std::min(wanted, kEssentialPoolTokens));
    int roomy = 0;
    for (int most = layers_; roomy < most;) {
      const int middle = most == layers_ ? most : most - (most - roomy) / 2;
      put_on_gpu(middle);
      const MemoryPlan::Place gpu = sums_.plan(kStepTokens, essential).memory.places[1];
      if (gpu.total_bytes <= gpu.budget_bytes) {
        roomy = middle;
      } else {
        most = middle - 1;
      }
    }
    const int least = least_pool_tokens(kMinStepTokens, wanted);
    for (int gpu_layers = roomy; gpu_layers <= layers_; ++gpu_layers) {
      put_on_gpu(gpu_layers);
      const MemoryPlan memory = sums_.plan(kMinStepTokens, least).memory;
      if (!overdrawn(memory)) return gpu_layers;
      if (memory.places[1].total_bytes > memory.places[1].budget_bytes) {
        return std::max(gpu_layers - 1, 0);
      }
    }
    return layers_;
  }

  int wanted_pool_tokens() const {
    if (config_.max_total_sequence_length)
      return round_up(*config_.max_total_sequence_length, kPageTokens);
    const int one_context = round_up(context_, kPageTokens);
    const auto usable = static_cast<int>(
        std::min<std::int64_t>(std::int64_t{sums_.sequences()} * one_context, kMaxPoolTokens));
    if (config_.mode == Mode::server) return usable;
    if (config_.mode == Mode::interactive) return one_context;
    const int most = config_.context_window_size ? kMaxPoolTokens : kLocalMostTokens;
    return std::min(std::clamp(one_context, kLocalLeastTokens, most), usable);
  }

  int least_pool_tokens(int step_tokens, int wanted) const {
    if (config_.max_total_sequence_length) return wanted;
    if (!config_.context_window_size) return std::min(wanted, kMinPoolTokens);
    // With sliding windows, a pool holds a context that is longer than itself.
    return kPageTokens + most_tokens(0, wanted, [&](int tokens) {
             return sums_.plan(step_tokens, tokens).memory.max_single_sequence_length < context_;
           });
  }

  bool mode_allows(const Plan& plan) const {
    const MemoryPlan& memory = plan.memory;
    if (overdrawn(memory) || plan.passes_buffer_limit) return false;
    if (memory.kv_cache_tokens <= kEssentialPoolTokens || config_.mode == Mode::interactive)
      return true;
    for (size_t place = 0; place < places_.size(); ++place) {
      const MemoryPlan::Place charged = charged_to(memory, place);
      const std::int64_t budget = charged.budget_bytes;
      // A GPU's budget has left room for the system already.
      const bool is_modest =
          config_.mode == Mode::server
              ? places_[place].is_gpu() || charged.total_bytes <= budget - budget / 4
              : charged.kv_cache_bytes <= (budget - charged.weights_bytes) / 2;
      if (!is_modest && charged.kv_cache_bytes > 0) return false;
    }
    return true;
  }

  const EngineConfig& config_;
  std::span<ModelSpec> models_;
  PlanSums sums_;
  std::span<const Place> places_;
  int layers_;
  int context_;
};

Plan plan_every_model(const EngineConfig& config, std::span<ModelSpec> models, const Device& device,
                      const Budget& budget) {
  if (!models.back().embedding) return Planner(config, models, device, budget).plan();
  const bool is_alone = models.size() == 1;
  const EngineConfig sizes = is_alone ? sizes_for_embedding(config, models.back())
                                      : sizes_for_embedding_beside(config, models.back());
  Plan plan = Planner(sizes, models.last(1), device, budget).plan();
  plan.memory.max_embedding_input = plan.memory.max_single_sequence_length;
  if (is_alone) return plan;
  return Planner(config, models.first(models.size() - 1), device, budget, std::move(plan)).plan();
}

}  // namespace

Plan make_plan(const EngineConfig& config, std::span<ModelSpec> models, const Device& device,
               const Budget& budget) {
  Plan plan = plan_every_model(config, models, device, budget);
  if (plan.memory.max_single_sequence_length < plan.memory.context_window_size) {
    log::warning(
        "--context-window-size is {}, but --max-total-sequence-length lets no request pass {} "
        "tokens.",
        format_count(plan.memory.context_window_size),
        format_count(plan.memory.max_single_sequence_length));
  }
  return plan;
}

}  // namespace plait::engine
