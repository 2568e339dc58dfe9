// Granite: Llama with constant factors on its embeddings, scores, branches and logits.
#include "models/families/llama.h"

namespace plait::models {

Architecture granite(const Config& config) {
  const auto multiplier = [&](std::string_view key) {
    return static_cast<float>(config.number(key, kMultiplierRange, 1));
  };
  const RmsNorm norm = read_rms_norm(config);
  const GatedMlp mlp = read_gated_mlp_with_bias(config);
  Attention attention = read_attention_with_bias(config);
  attention.shape.scale = multiplier("attention_multiplier");
  const float branch_scale = multiplier("residual_multiplier");

  const auto granite_layer = [=](Builder& b, ValueId x, const Layer& layer) {
    ValueId h = attention(b, norm(b, x, layer / "input_layernorm"), layer);
    x = b.add(b.scale(h, branch_scale), x);

    h = mlp(b, norm(b, x, layer / "post_attention_layernorm"), layer);
    return b.add(b.scale(h, branch_scale), x);
  };
  Architecture model = standard_decoder(config, attention.max_context, norm, granite_layer);
  model.embedding_scale = multiplier("embedding_multiplier");
  model.logit_scale = 1 / multiplier("logits_scaling");
  return model;
}

}  // namespace plait::models
