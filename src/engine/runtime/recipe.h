// Plans a runtime's model without its weights, and later loads it as planned.
#pragma once
#include <memory>
#include <vector>

#include "base/memory_ledger.h"
#include "engine/plan/planner.h"
#include "engine/runtime/division.h"
#include "engine/runtime/model_options.h"
#include "engine/runtime/model_status.h"

namespace plait::engine {

// All that is kept of a model while it is not loaded.
struct Recipe {
  EngineConfig config;
  Budget budget;
  int kv_cache_tokens = 0;
  PlaceBytes bytes;  // It takes no more at any time, besides what the process needs in any case.
  ModelFacts facts;
};

// What the budgets leave for models.
PlaceBytes capacity_for_models(const Device& device, const Budget& budget);

// A model, planned as if it were alone. That decides its quantization and its layers' devices, and
// so its answers. Only the KV cache is still open.
class PlannedModel {
 public:
  // It downloads no weights, but for a draft head's. Throws what starting an engine would.
  PlannedModel(const ModelOptions& options, const Device& device, const Budget& budget);

  const EngineConfig& config() const { return config_; }
  const ModelSet& models() const { return models_; }

  // Throws an Error if a folder or file of the user's lacks a tensor. It reads only headers.
  void check_local_weights() const;

  bool has_default_head() const;  // It has its own MTP head, which no option asked for.
  void drop_default_head();       // N-grams then draft alone, and the answers stay the same.

  CacheRange range();  // The result must not outlive this.
  // Reading the tokenizer checks it and completes the facts, but briefly takes much memory.
  Recipe recipe(int kv_cache_tokens, bool reads_tokenizer);

 private:
  Plan plan_with(int kv_cache_tokens);
  int cache_for_context(int context_tokens);

  const Device* device_;
  Budget budget_;
  ModelSet models_;
  EngineConfig config_;
  Plan alone_;
};

std::vector<CacheRange> ranges_of(const std::vector<PlannedModel*>& models);

// Default MTP heads get only spare memory. They go if the models would otherwise lose context or
// take turns, unless they would take turns in any case.
void drop_heads_in_the_way(const std::vector<PlannedModel*>& models, const PlaceBytes& capacity);

// Throws an Error if the model's files have changed, so that it would take more than was planned.
Engine load_engine(const Recipe& recipe, std::shared_ptr<Device> device,
                   std::shared_ptr<MemoryLedger> ledger);

}  // namespace plait::engine
