// Mixtral: Mistral with a mixture of experts in place of each feed-forward network.
#include "models/llama.h"

namespace plait::models {

Decoder mixtral(const Config& stated) {
  const Config config = stated.with_defaults(R"({
      "max_position_embeddings": 131072, "num_key_value_heads": 8, "num_experts_per_tok": 2,
      "rms_norm_eps": 1e-5, "rope_theta": 1e6, "sliding_window": null})");
  return llama_like(config, {.windows = read_windows(config),
                             .mixture = read_mixture(config, 8, "intermediate_size")});
}

}  // namespace plait::models
