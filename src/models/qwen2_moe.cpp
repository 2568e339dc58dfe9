// Qwen2-MoE: Qwen2 with routed experts and a shared one. Its windows are in the earlier layers.
#include "models/llama.h"

namespace plait::models {

Decoder qwen2_moe(const Config& stated) {
  const Config config = stated.with_defaults(R"({
      "max_position_embeddings": 32768, "num_key_value_heads": 16, "intermediate_size": 5632,
      "num_experts_per_tok": 4, "moe_intermediate_size": 1408})");
  Mixture mixture = read_qwen_mixture(config, 60);
  mixture.shared_size = config.integer("shared_expert_intermediate_size", kFeedForwardRange, 5632);
  LlamaOptions options{.query_key_value_bias = config.flag("qkv_bias", true), .mixture = mixture};
  if (config.flag("use_sliding_window", false)) {
    const int end = config.integer("max_window_layers", {0, kLayersRange.max}, 28);
    options.windows =
        read_windows(config, [&](int layer) { return layer % 2 == 0 && layer < end; });
  }
  return llama_like(config, options);
}

}  // namespace plait::models
