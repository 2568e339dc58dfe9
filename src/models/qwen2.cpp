// Qwen2: Llama with biases on queries, keys and values, and optional windows in its later layers.
#include "models/llama.h"

namespace plait::models {

Decoder qwen2(const Config& config) {
  LlamaOptions options{.default_context = 32768, .query_key_value_bias = true};
  if (config.flag("use_sliding_window", false)) {
    options.windows =
        read_windows(config, config.integer("max_window_layers", {0, kLayersRange.most}, 28));
  }
  return llama_like(config, options);
}

}  // namespace plait::models
