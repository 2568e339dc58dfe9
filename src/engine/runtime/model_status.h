// What a runtime can say of a model without loading it.
#pragma once
#include <cstdint>
#include <ctime>
#include <optional>
#include <string>
#include <vector>

#include "plait/engine.h"

namespace plait::engine {

class TextProcessor;
struct ModelSpec;

// A number is 0, and a text is empty, until the model has been planned.
struct ModelFacts {
  bool generates = true;
  std::string family;
  std::string quantization;
  int max_tokens = 0;
  int hidden_size = 0;
  int layers = 0;
  std::int64_t weights_bytes = 0;  // Until it has been planned, this is the size of its files.
  std::int64_t bytes = 0;          // The weights, the KV cache and the buffers.
  std::int64_t gpu_bytes = 0;      // This much of them is on a GPU.
  std::string pooling;             // An embedding model's: "mean", "cls" or "last".
  bool is_encoder = false;
  bool reranks = false;
  bool takes_images = false;  // Until it has been planned, the names of its files tell.

  // These take the tokenizer to know. Without it they are as most models have them.
  bool takes_tools = true;
  bool thinks = false;
  bool fills_gaps = false;
};

// `processor` may be null.
ModelFacts facts_of(const ModelSpec& model, const MemoryPlan& plan, const TextProcessor* processor);

struct ModelStatus {
  std::string name;
  std::time_t created = 0;
  ModelFacts facts;
  bool is_loaded = false;
  std::optional<std::time_t> expires;  // It is unset for a model that stays.
  std::int64_t loads = 0;
  // The totals last through unloads. Requests that wait for a load count as waiting.
  EngineStats stats;
  std::vector<std::string> adapters;  // The names of its --lora-modules.
  std::string parent;                 // Only an adapter's status has one.
};

// Follows each model with a status for each of its adapters.
std::vector<ModelStatus> with_adapters(const std::vector<ModelStatus>& models);

void add_stats(EngineStats& sum, const EngineStats& more);

// The whole models in the Hugging Face cache whose family plait knows. It reads their configs.
std::vector<ModelStatus> models_on_disk();

}  // namespace plait::engine
