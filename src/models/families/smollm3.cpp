// SmolLM3: Llama with some layers that have no RoPE (NoPE). Those may have a sliding window.
#include "models/families/llama.h"

namespace plait::models {

Architecture smollm3(const Config& stated) {
  const Config config = stated.with_defaults(R"({
      "max_position_embeddings": 32768, "num_key_value_heads": 4, "rope_theta": 2e6,
      "sliding_window": null, "tie_word_embeddings": true})");
  const std::vector<int> has_rope = read_rope_layers(config);
  // Unlike Qwen's, this switch only sets the default of `layer_types`.
  const bool slides = config.flag("use_sliding_window", false);
  Attention with_rope = read_attention_with_bias(config);
  with_rope.windows =
      read_windows(config, [&](int layer) { return slides && has_rope[layer] == 0; });
  Attention without_rope = with_rope;
  without_rope.full_rope = without_rope.sliding_rope = {};

  const auto attention = [=](Builder& b, ValueId x, const Layer& layer) {
    return (has_rope[layer.index] != 0 ? with_rope : without_rope)(b, x, layer);
  };
  const RmsNorm norm = read_rms_norm(config);
  return standard_decoder(config, with_rope.max_context, norm,
                          llama_layer(norm, attention, read_gated_mlp_with_bias(config)));
}

}  // namespace plait::models
