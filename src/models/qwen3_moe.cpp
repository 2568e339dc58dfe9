// Qwen3-MoE: Qwen3 with routed experts. A window applies to every layer.
#include "models/llama.h"

namespace plait::models {

Decoder qwen3_moe(const Config& stated) {
  const Config config = stated.with_defaults(R"({
      "max_position_embeddings": 32768, "num_key_value_heads": 4, "intermediate_size": 6144,
      "num_experts_per_tok": 8, "moe_intermediate_size": 768})");
  LlamaOptions options = read_biases(config);
  options.query_key_norms = LlamaOptions::QueryKeyNorms::per_head;
  if (config.flag("use_sliding_window", false)) options.windows = read_windows(config);
  options.mixture = read_qwen_mixture(config, 128);
  return llama_like(config, options);
}

}  // namespace plait::models
