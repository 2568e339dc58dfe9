// Qwen2: Llama with biases on queries, keys and values, and optional windows in its later layers.
#include "models/llama.h"

namespace plait::models {

Decoder qwen2(const Config& stated) {
  const Config config = stated.with_defaults(R"({"max_position_embeddings": 32768})");
  return llama_like(config, {.query_key_value_bias = true, .windows = read_later_windows(config)});
}

}  // namespace plait::models
