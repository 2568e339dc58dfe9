// How much memory an engine takes, worked out before it loads anything.
#pragma once
#include <cstdint>
#include <string>
#include <vector>

#include "plait/config.h"
#include "plait/export.h"

namespace plait {

// What an engine uses a model for. It has at most one model in each role.
enum class ModelRole {
  generator,  // Generates text.
  drafter,    // A draft model or draft head, which proposes tokens for the generator to verify.
  embedder,   // Makes embeddings.
  baseline,   // The reference model of `plait perplexity --against`.
  tower,      // The generator's vision tower. Its buffers include the cache of its embeddings.
};

struct MemoryPlan {
  struct Model {
    std::string name;
    std::string quantization;
    std::int64_t weights_bytes = 0;
    std::int64_t kv_cache_bytes = 0;
    std::int64_t buffers_bytes = 0;
    int recurrent_states = 0;  // Their bytes are part of kv_cache_bytes.
    ModelRole role = ModelRole::generator;
    int adapters = 0;  // Their bytes are part of weights_bytes.
  };

  // The main memory of one process, or the memory of its GPU.
  struct Place {
    std::string device;  // It is spelled as in --device.
    int rank = 0;
    int layers = 0;          // How many of the served model's layers are here.
    bool is_shared = false;  // A GPU that uses main memory, whose budget it counts against too.
    std::int64_t budget_bytes = 0;
    std::int64_t weights_bytes = 0;
    std::int64_t kv_cache_bytes = 0;
    std::int64_t buffers_bytes = 0;
    std::int64_t runtime_bytes = 0;
    std::int64_t total_bytes = 0;
    int cpu_experts = 0;  // This many of a GPU's layers keep their experts in main memory.
  };

  // This process's main memory comes first. The byte counts below are sums over all places, with
  // shared memory counted once in the budget.
  std::vector<Place> places;
  std::int64_t budget_bytes = 0;
  std::vector<Model> models;  // The next three fields are sums over these.
  std::int64_t weights_bytes = 0;
  std::int64_t kv_cache_bytes = 0;
  std::int64_t buffers_bytes = 0;
  std::int64_t runtime_bytes = 0;  // The allowance for code, tokenizer, sampler and requests.
  std::int64_t total_bytes = 0;

  int kv_cache_tokens = 0;
  int context_window_size = 0;
  // The longest prompt plus answer: the context, unless the options ask for a smaller KV cache.
  int max_single_sequence_length = 0;
  int max_num_sequence = 0;
  int prefill_chunk_size = 0;
  int max_embedding_input = 0;  // In tokens. It is 0 if no model embeds.
  // These three are 0 if the engine takes no images.
  int max_image_tokens = 0;    // The placeholder tokens of one image.
  int max_images = 0;          // In one request.
  int image_cache_tokens = 0;  // The embeddings of so many are kept.

  // Returns null if no model has that role.
  const Model* find(ModelRole role) const {
    for (const Model& model : models) {
      if (model.role == role) return &model;
    }
    return nullptr;
  }
};

// Needs no weights, and takes memory_limit as given even if this machine has less. If the options
// cannot be met, throws an Error that lists every term.
PLAIT_API MemoryPlan plan_memory(const EngineConfig& config);

// Formats the plan as a table, with no final newline.
PLAIT_API std::string describe(const MemoryPlan& plan);

}  // namespace plait
