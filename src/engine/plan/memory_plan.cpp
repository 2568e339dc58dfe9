#include "plait/memory_plan.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/units.h"
#include "engine/load/preflight.h"
#include "engine/options.h"
#include "engine/plan/planner.h"
#include "engine/plan/request_memory.h"
#include "engine/ranks/ranks.h"

namespace plait {
namespace {

std::string describe_place(const MemoryPlan::Place& place, bool has_ranks) {
  return fmt::format(
      "\n  {}{}: {} layer{}{}, {} of {}{} (weights {}, KV cache {}, buffers {}, runtime {})",
      has_ranks ? fmt::format("rank {}, ", place.rank) : "", place.device, place.layers,
      place.layers == 1 ? "" : "s",
      place.cpu_experts > 0 ? fmt::format(" ({} with experts on the CPU)", place.cpu_experts) : "",
      format_bytes(place.total_bytes), format_bytes(place.budget_bytes),
      place.is_shared ? " in main memory" : "", format_bytes(place.weights_bytes),
      format_bytes(place.kv_cache_bytes), format_bytes(place.buffers_bytes),
      format_bytes(place.runtime_bytes));
}

}  // namespace

MemoryPlan plan_memory(const EngineConfig& config) {
  engine::check_config(config);
  std::optional<engine::Device> device;
  const engine::Budget budget = engine::plan_ranks(config, device);
  engine::ModelSet models = engine::read_models(config, engine::Purpose::plan);
  engine::Plan plan =
      engine::make_plan_that_fits(config, engine::Purpose::plan, models, *device, budget);
  engine::give_requests_the_rest(plan);
  engine::check_text_files(config, models);
  engine::check_tensor_names(models);
  return plan.memory;
}

std::string describe(const MemoryPlan& plan) {
  std::string table;
  const auto add = [&](std::string_view term, std::int64_t bytes, std::string_view note) {
    table += fmt::format("{}  {:<9}{:>11}  {}", table.empty() ? "" : "\n", term,
                         format_bytes(bytes), note);
  };
  for (const MemoryPlan::Model& model : plan.models) {
    add("weights", model.weights_bytes,
        fmt::format("{} at {}{}{}", model.name, model.quantization,
                    model.adapters == 0 ? ""
                                        : fmt::format(", with {} adapter{}", model.adapters,
                                                      model.adapters == 1 ? "" : "s"),
                    model.weights_bytes == 0 ? ", shared" : ""));
    if (model.role == ModelRole::tower) {
      add("buffers", model.buffers_bytes,
          fmt::format("images of up to {} tokens, and a cache of {}",
                      format_count(plan.max_image_tokens), format_count(plan.image_cache_tokens)));
      continue;
    }
    if (model.role == ModelRole::embedder && plan.find(ModelRole::generator) != nullptr) {
      add("buffers", model.kv_cache_bytes + model.buffers_bytes,
          fmt::format("to embed inputs of {} tokens", format_count(plan.max_embedding_input)));
      continue;
    }
    add("KV cache", model.kv_cache_bytes,
        fmt::format("{} tokens{}", format_count(plan.kv_cache_tokens),
                    model.recurrent_states > 0
                        ? fmt::format(" and {} recurrent states", model.recurrent_states)
                        : ""));
    add("buffers", model.buffers_bytes,
        fmt::format("steps of {} tokens", format_count(plan.prefill_chunk_size)));
  }
  add("runtime", plan.runtime_bytes, "allowance for code, tokenizer, sampler and requests");
  add("total", plan.total_bytes, fmt::format("of a budget of {}", format_bytes(plan.budget_bytes)));
  for (const MemoryPlan::Place& place : plan.places) {
    if (plan.places.size() > 1) table += describe_place(place, plan.places.back().rank > 0);
  }
  const int sequences = std::min(plan.max_num_sequence, plan.prefill_chunk_size);
  return table +
         fmt::format("\n  Context of {} tokens; {} at once.",
                     format_count(plan.max_single_sequence_length),
                     sequences == 1 ? "1 sequence" : format_count(sequences) + " sequences");
}

}  // namespace plait
