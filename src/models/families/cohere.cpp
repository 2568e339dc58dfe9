// Command R and Aya: parallel layers whose LayerNorm has no bias, RoPE on neighbouring dimensions,
// and scaled logits.
#include "models/families/llama.h"

namespace plait::models {

Architecture cohere(const Config& stated) {
  const Config config = stated.with_defaults(
      R"({"max_position_embeddings": 8192, "rope_theta": 5e5, "tie_word_embeddings": true})");
  LayerNorm norm = read_layer_norm(config, "layer_norm_eps", 1e-5);
  norm.has_bias = false;
  const Attention attention = read_attention_with_bias(config, {.interleaved = true});
  const bool has_qk_norm = config.flag("use_qk_norm", false);

  const auto self_attention = [=](Builder& b, ValueId x, const Layer& layer) {
    Qkv qkv = attention.project(b, x, layer);
    if (const int size = attention.shape.head_size; has_qk_norm) {
      qkv.q = norm.per_head_apart(b, qkv.q, size, layer / "self_attn.q_norm");
      qkv.k = norm.per_head_apart(b, qkv.k, size, layer / "self_attn.k_norm");
    }
    return attention.output(b, attention.attend(b, qkv, layer), layer);
  };
  Architecture model =
      standard_decoder(config, attention.max_context, norm,
                       parallel_layer(norm, self_attention, read_gated_mlp(config)));
  model.logit_scale = static_cast<float>(config.number("logit_scale", kMultiplierRange, 0.0625));
  return model;
}

}  // namespace plait::models
