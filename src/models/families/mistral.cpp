// Mistral: Llama with a sliding window, in every layer unless `layer_types` says otherwise.
#include "models/families/llama.h"

namespace plait::models {

Architecture mistral(const Config& stated) {
  const Config config =
      stated.with_defaults(R"({"max_position_embeddings": 131072, "num_key_value_heads": 8})");
  Attention attention = read_attention(config);
  attention.windows = read_windows(config, [](int /*layer*/) { return true; });
  return llama_like(config, attention, read_gated_mlp(config));
}

}  // namespace plait::models
