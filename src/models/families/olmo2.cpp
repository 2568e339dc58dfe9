// OLMo 2: the norms come after each branch, and the whole queries and keys are normalized.
#include "models/families/llama.h"

namespace plait::models {

Architecture olmo2(const Config& stated) {
  const Config config = stated.with_defaults(R"({"rms_norm_eps": 1e-5})");
  const RmsNorm norm = read_rms_norm(config);
  const Attention attention = read_attention_with_bias(config);
  const GatedMlp mlp = read_gated_mlp(config);

  const auto olmo2_layer = [=](Builder& b, ValueId x, const Layer& layer) {
    Qkv qkv = attention.project(b, x, layer);
    qkv.q = norm(b, qkv.q, layer / "self_attn.q_norm");
    qkv.k = norm(b, qkv.k, layer / "self_attn.k_norm");
    const ValueId h = attention.output(b, attention.attend(b, qkv, layer), layer);
    x = b.add(norm(b, h, layer / "post_attention_layernorm"), x);

    return b.add(norm(b, mlp(b, x, layer), layer / "post_feedforward_layernorm"), x);
  };
  return standard_decoder(config, attention.max_context, norm, olmo2_layer);
}

}  // namespace plait::models
