#include "engine/plan/refusal.h"

#include "base/error.h"
#include "base/units.h"
#include "engine/plan/accounting.h"

namespace plait::engine {

void refuse_plan(const EngineConfig& config, const ModelSpec& served, std::span<const Place> places,
                 const MemoryPlan& memory, size_t too_small) {
  const Place& place = places[too_small];
  const Budget& budget = place.budget;
  const MemoryPlan::Place charged = charged_to(memory, too_small);
  std::string cures;
  const auto suggest = [&](bool applies, std::string_view cure) {
    if (applies) cures += fmt::format("{}, ", cure);
  };
  suggest(can_split(places) && config.gpu_layers, "leave out --gpu-layers");
  suggest(can_split(places) && config.cpu_experts, "leave out --cpu-experts");
  if (charged.weights_bytes < budget.bytes) {
    suggest(config.max_total_sequence_length.has_value(), "lower --max-total-sequence-length");
    suggest(config.context_window_size && !config.max_total_sequence_length,
            "lower --context-window-size");
    suggest((config.max_total_sequence_length || config.context_window_size) &&
                config.kv_cache_dtype != KvCacheDtype::q8,
            "use --kv-cache-dtype q8");
    suggest(config.prefill_chunk_size.has_value(), "lower --prefill-chunk-size");
    suggest(config.max_num_sequence.has_value(), "lower --max-num-sequence");
    suggest(config.threads.value_or(1) > 1 && !place.is_gpu(), "lower --threads");
  }
  suggest(served.vision && memory.max_image_tokens > 256, "lower --max-image-tokens");
  suggest(served.vision != nullptr, "use --text-only");
  suggest(!config.additional_models.empty(), "leave out --additional-models");
  suggest(!config.embedding_model.empty(), "leave out --embedding-model");
  suggest(!served.quantization, "take a file with fewer bits");
  suggest(served.quantization == Quantization::q4, "use --quantization q3");
  suggest(served.quantization == Quantization::q3, "use --quantization q2");
  suggest(served.quantization &&
              (served.quantization < Quantization::q4 || served.quantization > Quantization::q3),
          "use --quantization q4");
  suggest(places.back().rank > 0, "use more ranks, on more GPUs or machines");
  suggest(can_split(places) && memory.places[1].layers == 0, "use --device cpu");
  suggest(true, budget.source.starts_with("--") ? "raise " + budget.source : "free some memory");

  std::string where;
  if (places.size() > 1) where = place.is_gpu() ? " on " + place.device : " of main memory";
  if (places.back().rank > 0) where += fmt::format(" for rank {}", place.rank);
  fail<DoesNotFit>(
      "The model does not fit: it needs {}{}, and the budget ({}) is {}, which is {} short.\n{}\n"
      "To make it fit, {}or choose a smaller model.",
      format_bytes(charged.total_bytes), where, budget.source, format_bytes(budget.bytes),
      format_bytes(charged.total_bytes - budget.bytes), describe(memory), cures);
}

}  // namespace plait::engine
