// Mixtral: Mistral with a mixture of experts in place of each MLP.
#include "models/blocks/moe.h"
#include "models/families/llama.h"

namespace plait::models {

Architecture mixtral(const Config& stated) {
  const Config config = stated.with_defaults(R"({
      "max_position_embeddings": 131072, "num_key_value_heads": 8, "num_experts_per_tok": 2,
      "rms_norm_eps": 1e-5, "rope_theta": 1e6, "sliding_window": null})");
  const Moe moe =
      read_moe(config, 8, "intermediate_size", read_activation(config, "hidden_act", "silu"));
  Attention attention = read_attention(config);
  attention.windows = read_uniform_windows(config);
  return llama_like(config, attention, moe);
}

}  // namespace plait::models
