// Qwen3: Llama with a norm on each head of the queries and keys, and Qwen2's windows.
#include "models/llama.h"

namespace plait::models {

Decoder qwen3(const Config& stated) {
  const Config config = stated.with_defaults(
      R"({"max_position_embeddings": 32768, "num_key_value_heads": 32, "head_dim": 128})");
  LlamaOptions options = read_biases(config);
  options.query_key_norms = LlamaOptions::QueryKeyNorms::per_head;
  options.windows = read_later_windows(config);
  return llama_like(config, options);
}

}  // namespace plait::models
