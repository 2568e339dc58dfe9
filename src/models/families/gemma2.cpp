// Gemma 2: a norm before and after each branch, a sliding window in every other layer, and soft
// caps on the attention scores and on the logits.
#include "models/families/gemma.h"

namespace plait::models {

Architecture gemma2(const Config& stated) {
  const Config config = stated.with_defaults(kDefaultsSinceGemma2).with_defaults(R"({
      "vocab_size": 256000, "max_position_embeddings": 8192,
      "attn_logit_softcapping": 50, "final_logit_softcapping": 30})");
  const RmsNorm norm = read_gemma_norm(config);
  const GatedMlp mlp = read_gated_mlp(config, "hidden_activation", "gelu_pytorch_tanh");
  Attention attention = read_attention_with_bias(config);
  attention.shape.scale = inverse_sqrt(config.number("query_pre_attn_scalar", kMultiplierRange));
  attention.shape.score_cap = read_soft_cap(config, "attn_logit_softcapping");
  attention.windows = read_windows(config, [](int layer) { return layer % 2 == 0; });

  const auto gemma2_layer = [=](Builder& b, ValueId x, const Layer& layer) {
    ValueId h = attention(b, norm(b, x, layer / "input_layernorm"), layer);
    x = b.add(norm(b, h, layer / "post_attention_layernorm"), x);

    h = mlp(b, norm(b, x, layer / "pre_feedforward_layernorm"), layer);
    return b.add(norm(b, h, layer / "post_feedforward_layernorm"), x);
  };
  Architecture model = gemma_decoder(config, attention.max_context, gemma2_layer);
  model.logit_cap = read_soft_cap(config, "final_logit_softcapping");
  return model;
}

}  // namespace plait::models
