// Phi-3 and Phi-4: Llama's layer with stacked projections, and RoPE that may be partial.
#include "models/families/llama.h"

namespace plait::models {

Architecture phi3(const Config& stated) {
  const Config config = stated.with_defaults(R"({
      "max_position_embeddings": 4096, "original_max_position_embeddings": 4096,
      "rms_norm_eps": 1e-5, "sliding_window": null})");
  Attention attention =
      read_attention(config, {.fraction_key = kRotaryFraction, .yarn_means_longrope = true});
  attention.windows = read_uniform_windows(config);
  attention.stacked_name = "qkv_proj";
  GatedMlp mlp = read_gated_mlp(config);
  mlp.names.gate = mlp.names.up = "gate_up_proj";
  return llama_like(config, attention, mlp);
}

}  // namespace plait::models
