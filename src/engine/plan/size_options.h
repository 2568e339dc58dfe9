// The options that decide one model's sizes. The planner chooses those that are unset.
#pragma once
#include <optional>

#include "engine/load/model_spec.h"
#include "plait/config.h"

namespace plait::engine {

struct SizeOptions {
  Mode mode = Mode::local;
  std::optional<int> max_num_sequence;
  std::optional<int> max_total_sequence_length;
  std::optional<int> context_window_size;
  std::optional<int> prefill_chunk_size;
  std::optional<int> gpu_layers;
  std::optional<int> cpu_experts;
  std::optional<KvCacheDtype> kv_cache_dtype;
  bool drafts_by_ngram = false;
  bool keeps_answers = false;
  std::optional<int> tree_width = 1;
  bool has_disk_cache = false;
  std::optional<int> max_images;
};

// The options as the user gave them, for a model that generates text.
SizeOptions sizes_for_generator(const EngineConfig& config);

// Sizes an embedding model that is served alone. Throws an Error for an option it cannot honour.
SizeOptions sizes_for_embedder(const EngineConfig& config, const ModelSpec& model);

// Sizes the model of --embedding-model. The user's options are meant for the generator.
SizeOptions sizes_for_second_embedder(const EngineConfig& config, const ModelSpec& model);

}  // namespace plait::engine
