// Chooses what to load by what fits: the quantization, the vision tower, and the model's MTP head.
#include <algorithm>
#include <array>
#include <utility>

#include "base/error.h"
#include "base/log.h"
#include "engine/load/mtp_head.h"
#include "engine/load/served_model.h"
#include "engine/options.h"
#include "engine/plan/planner.h"
#include "engine/plan/refusal.h"
#include "engine/plan/tower.h"
#include "formats/converted/manifest.h"

namespace plait::engine {
namespace {

// The text model comes first, so a tower never changes its answers to text.
Plan plan_text_and_tower(const EngineConfig& config, ModelSet& models, const Device& device,
                         const Budget& budget) {
  const auto vision = std::exchange(models.served().vision, nullptr);
  Plan plan = make_plan(config, models, device, budget);
  return vision ? plan_with_tower(*vision, std::move(plan), config, models, device, budget) : plan;
}

Plan plan_at_best_quantization(const EngineConfig& config, Purpose purpose, ModelSet& models,
                               const Device& device, const Budget& budget) {
  const ModelSpec& served = models.served();
  // Other ranks have read their models by now, and a quantized file is never rounded again unasked.
  if (config.quantization || config.tensor_parallel_shards > 1 || served.embedding ||
      served.quantization < Quantization::q8 || formats::converted::is_converted(served.config)) {
    return plan_text_and_tower(config, models, device, budget);
  }
  using enum Quantization;
  constexpr std::array kBestFirst = {q8, q6, q5, q4, q3};
  const std::string usual = served.format_name;
  auto tried = std::ranges::find(kBestFirst, served.quantization);
  EngineConfig smaller = config;
  while (true) {
    try {
      Plan plan = plan_text_and_tower(smaller, models, device, budget);
      if (smaller.quantization) {
        log::warning(
            "The model does not fit at {}, so it runs at {}, which is less accurate. "
            "--quantization fixes the choice.",
            usual, name_of(*smaller.quantization));
      }
      return plan;
    } catch (const DoesNotFit&) {
      if (++tried == kBestFirst.end()) throw;
    }
    smaller.quantization = *tried;
    models = read_models(smaller, purpose);
  }
}

// Whether a plan with a draft head leaves the model on the same devices, and takes only from a KV
// cache that is ample.
bool costs_only_spare_memory(const MemoryPlan& with, const MemoryPlan& without) {
  const auto keeps = [&](int MemoryPlan::*size, int ample) {
    return with.*size >= std::min(without.*size, ample);
  };
  return with.places.back().layers == without.places.back().layers &&
         with.places.back().cpu_experts == without.places.back().cpu_experts &&
         keeps(&MemoryPlan::kv_cache_tokens, kLocalMaxTokens) &&
         keeps(&MemoryPlan::max_single_sequence_length, kLocalMaxTokens) &&
         keeps(&MemoryPlan::prefill_chunk_size, kStepTokens);
}

}  // namespace

Plan make_plan_that_fits(const EngineConfig& config, Purpose purpose, ModelSet& models,
                         const Device& device, const Budget& budget) {
  Plan plain = plan_at_best_quantization(config, purpose, models, device, budget);
  if (config.speculative_mode || models.find(ModelRole::drafter) != nullptr) return plain;
  try {
    std::optional<ModelSpec> head = read_mtp_head(models.served());
    if (!head) return plain;
    ModelSet with_head = models;
    add_mtp_head(with_head, std::move(*head));
    Plan plan = plan_every_model(config, with_head, device, budget);
    if (costs_only_spare_memory(plan.memory, plain.memory)) {
      models = std::move(with_head);
      return plan;
    }
  } catch (const DoesNotFit& refusal) {
    log::debug("{}", refusal.what());
  } catch (const Error& error) {
    log::warning("The model's MTP head is not used. {}", error.what());
    return plain;
  }
  log::info("The model's MTP head is left out for lack of memory. --speculative-mode mtp uses it.");
  return plain;
}

EngineConfig with_fitting_quantization(EngineConfig config) {
  if (config.quantization || config.tensor_parallel_shards > 1) return config;
  const std::string usual = read_served_model(config).format_name;
  try {
    const std::string planned = plan_memory(config).models.front().quantization;
    if (planned != usual) set_option(config, "quantization", planned);
  } catch (const Error&) {
    return config;  // The engine reports it, unless the job is complete and needs none.
  }
  return config;
}

}  // namespace plait::engine
