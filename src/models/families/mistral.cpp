// Mistral: Llama with a sliding window, in every layer unless `layer_types` says otherwise.
// Ministral 3's queries also grow with their position.
#include "models/families/llama.h"

namespace plait::models {

Architecture mistral(const Config& stated) {
  const Config config =
      stated.with_defaults(R"({"max_position_embeddings": 131072, "num_key_value_heads": 8})");
  Attention attention = read_attention(config);
  attention.windows = read_windows(config, [](int /*layer*/) { return true; });
  return llama_like(config, attention, read_gated_mlp(config));
}

Architecture ministral3(const Config& stated) {
  const Config config = stated.with_defaults(R"({
      "max_position_embeddings": 262144, "num_key_value_heads": 8, "head_dim": 128,
      "rms_norm_eps": 1e-5, "sliding_window": null,
      "rope_parameters": {"rope_type": "yarn", "rope_theta": 1e6, "factor": 16, "mscale": 1,
                          "mscale_all_dim": 1, "original_max_position_embeddings": 16384,
                          "llama_4_scaling_beta": 0.1}})");
  Attention attention = read_attention(config);
  attention.windows = read_uniform_windows(config);
  attention.full_rope.query_growth = attention.sliding_rope.query_growth =
      read_query_growth(config);
  return llama_like(config, attention, read_gated_mlp(config));
}

}  // namespace plait::models
