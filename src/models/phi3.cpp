// Phi-3 and Phi-4: Llama with stacked projections, and heads that may rotate only in part.
#include "models/llama.h"

namespace plait::models {

Decoder phi3(const Config& stated) {
  const Config config = stated.with_defaults(R"({
      "max_position_embeddings": 4096, "original_max_position_embeddings": 4096,
      "rms_norm_eps": 1e-5, "sliding_window": null})");
  for (const char* key : {"attention_bias", "mlp_bias", "lm_head_bias"})
    refuse_if_true(config, key);
  const RopeDialect rope{.share_key = kRotatedShare};
  return llama_like(
      config,
      {.stacked = true, .windows = read_windows(config), .full_rope = rope, .sliding_rope = rope});
}

}  // namespace plait::models
