// GLM-4.5 to 4.7: DeepSeek V3's experts, with GQA that rotates a part of each head.
#include "models/blocks/moe.h"
#include "models/families/llama.h"

namespace plait::models {

Architecture glm4_moe(const Config& stated) {
  const Config config = stated.with_defaults(R"({
      "max_position_embeddings": 131072, "num_key_value_heads": 8, "rms_norm_eps": 1e-5,
      "partial_rotary_factor": 0.5, "first_k_dense_replace": 1, "moe_intermediate_size": 1408,
      "num_experts_per_tok": 8, "n_shared_experts": 1, "topk_group": 1})");
  const RmsNorm norm = read_rms_norm(config);
  Attention attention = read_attention_with_bias(config, {.fraction_key = kRotaryFraction});
  attention.output_bias = false;
  const bool has_qk_norm = config.flag("use_qk_norm", false);
  const GatedMlp dense = read_gated_mlp(config);
  const Block mlp = dense_then_sparse(config, dense, [&] {
    return with_shared_experts(config, read_sigmoid_moe(config, dense.activation, 128));
  });

  const auto self_attention = [=](Builder& b, ValueId x, const Layer& layer) {
    Qkv qkv = attention.project(b, x, layer);
    if (has_qk_norm) {
      qkv.q = norm.per_head(b, qkv.q, attention.shape.head_size, layer / "self_attn.q_norm");
      qkv.k = norm.per_head(b, qkv.k, attention.shape.head_size, layer / "self_attn.k_norm");
    }
    return attention.output(b, attention.attend(b, qkv, layer), layer);
  };
  Architecture model =
      standard_decoder(config, attention.max_context, norm, llama_layer(norm, self_attention, mlp));
  model.mtp = MtpLayer{norm, model.layer};
  return model;
}

}  // namespace plait::models
