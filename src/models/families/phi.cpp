// Phi-1 to Phi-2: parallel layers with LayerNorm, partial RoPE, and a bias in every projection.
// `phi-msft` is the same model as it was first published.
#include "models/families/llama.h"

namespace plait::models {

Architecture phi(const Config& stated) {
  const Config config =
      stated.with_defaults(R"({"partial_rotary_factor": 0.5, "intermediate_size": 8192})");
  const LayerNorm norm = read_layer_norm(config, "layer_norm_eps", 1e-5);
  Attention attention = read_attention(config, {.fraction_key = kRotaryFraction});
  attention.qkv_bias = attention.output_bias = true;
  attention.output_name = "dense";
  const bool has_qk_norm = config.flag("qk_layernorm", false);

  const auto self_attention = [=](Builder& b, ValueId x, const Layer& layer) {
    Qkv qkv = attention.project(b, x, layer);
    if (has_qk_norm) {
      qkv.q = norm.per_head(b, qkv.q, attention.shape.head_size, layer / "self_attn.q_layernorm");
      qkv.k = norm.per_head(b, qkv.k, attention.shape.head_size, layer / "self_attn.k_layernorm");
    }
    return attention.output(b, attention.attend(b, qkv, layer), layer);
  };
  Architecture model =
      standard_decoder(config, attention.max_context, norm,
                       parallel_layer(norm, self_attention, read_plain_mlp(config, "fc1", "fc2")),
                       {.final_norm = "model.final_layernorm"});
  model.logit_bias = program::Tensor{"lm_head.bias"};
  return model;
}

Architecture phi_msft(const Config& stated) {
  const Config config =
      with_usual_names(with_gpt_names(stated), {{"num_key_value_heads", "n_head_kv", kHeadsRange}})
          .with_defaults(R"({"rotary_dim": 32})");
  for (const char* key : {"flash_rotary", "fused_dense"}) config.ignore(key);
  const LayerNorm norm = read_layer_norm(config, "layer_norm_epsilon", 1e-5);
  Attention attention = read_attention(config, {.count_key = "rotary_dim"});
  attention.qkv_bias = attention.output_bias = true;
  attention.module = "mixer";
  attention.stacked_name = "Wqkv";
  attention.output_name = "out_proj";
  const PlainMlp mlp = read_plain_mlp(config, "fc1", "fc2", "activation_function");
  Architecture model = standard_decoder(
      config, attention.max_context, norm, parallel_layer(norm, attention, mlp, "ln"),
      {"transformer.embd.wte", "transformer.h.", "lm_head.ln", "lm_head.linear"});
  model.logit_bias = program::Tensor{"lm_head.linear.bias"};
  return model;
}

}  // namespace plait::models
