#include "engine/plan/planner.h"

#include <algorithm>

#include "base/error.h"
#include "base/log.h"
#include "base/units.h"
#include "engine/load/calibration.h"
#include "engine/options.h"
#include "engine/plan/accounting.h"
#include "engine/plan/placement.h"
#include "engine/plan/refusal.h"

namespace plait::engine {
namespace {

// A graphics card needs steps this large to keep all of its cores busy.
constexpr int kCardStepTokens = 2048;

constexpr int kMinPoolTokens = 256;         // A refusal is more useful than a smaller KV cache.
constexpr int kEssentialPoolTokens = 4096;  // Up to this size, the cache may take all memory.
constexpr int kLocalMinTokens = 8192;

// Binary search for the largest size from `min` to `max` tokens, in whole pages, that satisfies
// `holds`. The condition must be true up to some size and false beyond. Returns `min` if it never
// holds.
template <class Condition>
int max_tokens_where(int min, int max, Condition holds) {
  while (min < max) {
    const int middle = round_up(min + (max - min) / 2 + 1, kPageTokens);
    if (holds(middle)) {
      min = middle;
    } else {
      max = middle - kPageTokens;
    }
  }
  return min;
}

class Planner {
 public:
  // `beside` is a second embedder's plan, which the result includes.
  Planner(const EngineConfig& config, const ModelGroup& group, const Device& device,
          const Budget& budget, Plan beside = {})
      : config_(config),
        group_(group),
        sizes_(group.sizes),
        accounting_(group, device, budget, std::move(beside)),
        places_(accounting_.places()),
        layers_(accounting_.layers()),
        context_(accounting_.context()) {}

  Plan plan() {
    if (context_ > group_.main.hparams.max_context) {
      fail(
          "--context-window-size is {}, but {} was made for at most {} tokens. Lower it, or leave "
          "it out.",
          format_count(context_), group_.main.files.name(),
          format_count(group_.main.hparams.max_context));
    }
    if (places_.back().rank > 0 && sizes_.gpu_layers.value_or(layers_) < layers_ &&
        sizes_.gpu_layers != 0) {
      fail("Each of several ranks keeps all of its layers on one device. Leave out --gpu-layers.");
    }
    if (places_.back().rank > 0 && places_.back().is_gpu() && sizes_.cpu_experts > 0) {
      fail(
          "Each of several ranks keeps all of its experts on one device. Leave out --cpu-experts.");
    }
    const int wanted = wanted_pool_tokens();
    if (can_split(places_)) {
      place_layers(config_, group_, accounting_, std::min(wanted, kEssentialPoolTokens),
                   [&](int step_tokens) { return min_pool_tokens(step_tokens, wanted); });
    }
    if (std::optional<Plan> plan = plan_with_large_steps(wanted)) return std::move(*plan);
    // Halving the step shrinks the buffers. That helps until the KV cache is large enough, or is
    // already four times their size.
    for (int step_tokens = kStepTokens;; step_tokens /= 2) {
      const int tokens = pool_tokens_for(step_tokens, wanted);
      Plan plan = accounting_.plan(step_tokens, tokens);
      const MemoryPlan& memory = plan.memory;
      if (plan.passes_buffer_limit) {
        fail(
            "A KV cache of {} tokens for {} sequences needs larger buffers than the GPU allows. "
            "Lower --max-total-sequence-length, --context-window-size or --max-num-sequence.",
            format_count(tokens), format_count(memory.max_num_sequence));
      }
      const std::optional<size_t> too_small = first_over_budget(memory);
      const bool is_last = step_tokens == kMinStepTokens;
      if (!too_small && (is_last || tokens >= std::min(wanted, kEssentialPoolTokens) ||
                         memory.kv_cache_bytes >= 4 * memory.buffers_bytes)) {
        return plan;
      }
      if (too_small && is_last) refuse_plan(config_, group_.main, places_, memory, *too_small);
    }
  }

 private:
  int pool_tokens_for(int step_tokens, int wanted) const {
    return max_tokens_where(min_pool_tokens(step_tokens, wanted), wanted, [&](int size) {
      return mode_allows(accounting_.plan(step_tokens, size));
    });
  }

  // A card that has every layer gets larger steps, unless they cost over an eighth of the KV cache.
  std::optional<Plan> plan_with_large_steps(int wanted) const {
    if (!places_.back().is_gpu() || places_.back().is_shared || sizes_.prefill_chunk_size ||
        group_.main.role != ModelRole::generator || group_.main.placement.cpu_layers > 0) {
      return std::nullopt;
    }
    const int usual = pool_tokens_for(kStepTokens, wanted);
    const int enough = std::max(usual - usual / 8, std::min(wanted, kEssentialPoolTokens));
    for (int step_tokens = kCardStepTokens; step_tokens > kStepTokens; step_tokens /= 2) {
      const int tokens = pool_tokens_for(step_tokens, wanted);
      Plan plan = accounting_.plan(step_tokens, tokens);
      if (tokens >= enough && !plan.passes_buffer_limit && !first_over_budget(plan.memory)) {
        return plan;
      }
    }
    return std::nullopt;
  }

  int wanted_pool_tokens() const {
    if (sizes_.max_total_sequence_length)
      return round_up(*sizes_.max_total_sequence_length, kPageTokens);
    const int one_context = round_up(context_, kPageTokens);
    const auto usable = static_cast<int>(std::min<std::int64_t>(
        std::int64_t{accounting_.sequences()} * one_context, kMaxPoolTokens));
    if (sizes_.mode == Mode::server) return usable;
    if (sizes_.mode == Mode::interactive) return one_context;
    const int max_tokens = sizes_.context_window_size ? kMaxPoolTokens : kLocalMaxTokens;
    return std::min(std::clamp(one_context, kLocalMinTokens, max_tokens), usable);
  }

  int min_pool_tokens(int step_tokens, int wanted) const {
    if (sizes_.max_total_sequence_length) return wanted;
    if (!sizes_.context_window_size) return std::min(wanted, kMinPoolTokens);
    // With sliding windows, a pool holds a context that is longer than itself.
    return kPageTokens + max_tokens_where(0, wanted, [&](int tokens) {
             return accounting_.plan(step_tokens, tokens).memory.max_single_sequence_length <
                    context_;
           });
  }

  bool mode_allows(const Plan& plan) const {
    const MemoryPlan& memory = plan.memory;
    if (first_over_budget(memory) || plan.passes_buffer_limit) return false;
    if (memory.kv_cache_tokens <= kEssentialPoolTokens || sizes_.mode == Mode::interactive)
      return true;
    for (size_t place = 0; place < places_.size(); ++place) {
      const MemoryPlan::Place charged = charged_to(memory, place);
      const std::int64_t budget = charged.budget_bytes;
      // A GPU's budget has left room for the system already.
      const bool is_modest =
          sizes_.mode == Mode::server
              ? places_[place].is_gpu() || charged.total_bytes <= budget - budget / 4
              : charged.kv_cache_bytes <= (budget - charged.weights_bytes) / 2;
      if (!is_modest && charged.kv_cache_bytes > 0) return false;
    }
    return true;
  }

  const EngineConfig& config_;
  const ModelGroup& group_;
  const SizeOptions& sizes_;
  MemoryAccounting accounting_;
  std::span<const Place> places_;
  int layers_;
  int context_;
};

Plan plan_embedder(const EngineConfig& config, const ModelGroup& group, const Device& device,
                   const Budget& budget) {
  Plan plan = Planner(config, group, device, budget).plan();
  plan.memory.max_embedding_input = plan.memory.max_single_sequence_length;
  return plan;
}

ModelGroup served_group(const EngineConfig& config, ModelSet& models) {
  ModelSpec& served = models.served();
  if (served.role == ModelRole::embedder) return {served, sizes_for_embedder(config, served)};
  return {.main = served,
          .sizes = sizes_for_generator(config),
          .drafter = models.find(ModelRole::drafter),
          .baseline = models.find(ModelRole::baseline)};
}

}  // namespace

// A second embedder is planned first, and the generator gets the memory that it leaves.
Plan plan_every_model(const EngineConfig& config, ModelSet& models, const Device& device,
                      const Budget& budget) {
  const ModelGroup served = served_group(config, models);
  if (served.main.role == ModelRole::embedder) return plan_embedder(config, served, device, budget);
  Plan beside;
  if (ModelSpec* embedder = models.find(ModelRole::embedder)) {
    const ModelGroup group{.main = *embedder,
                           .sizes = sizes_for_second_embedder(config, *embedder),
                           .is_served = false};
    beside = plan_embedder(config, group, device, budget);
  }
  return Planner(config, served, device, budget, std::move(beside)).plan();
}

Plan make_plan(const EngineConfig& config, ModelSet& models, const Device& device,
               const Budget& budget) {
  Plan plan = plan_every_model(config, models, device, budget);
  if (const auto& plain = models.served().calibrated_from) {
    const calibration::Effort& effort = calibration::kQuickEffort;
    check_calibration_fits(*plain, effort, effort.tokens, device.threads(), budget);
  }
  if (plan.memory.max_single_sequence_length < plan.memory.context_window_size) {
    log::warning(
        "--context-window-size is {}, but --max-total-sequence-length lets no request pass {} "
        "tokens.",
        format_count(plan.memory.context_window_size),
        format_count(plan.memory.max_single_sequence_length));
  }
  return plan;
}

Plan with_kv_cache(int tokens, const Plan& plan, const EngineConfig& config, ModelSet& models,
                   const Device& device, const Budget& budget) {
  if (tokens >= plan.memory.kv_cache_tokens) return plan;
  const ModelGroup group = served_group(config, models);
  Plan smaller = MemoryAccounting(group, device, budget, {}).plan(plan.step_tokens, tokens);
  if (group.main.role == ModelRole::embedder) {
    smaller.memory.max_embedding_input = smaller.memory.max_single_sequence_length;
  }
  return smaller;
}

}  // namespace plait::engine
