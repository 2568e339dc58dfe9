// StableLM and Orion: Llama with LayerNorm. StableLM's RoPE is partial, and its largest model has
// parallel layers and QK-norm.
#include "models/families/llama.h"

namespace plait::models {

Architecture stablelm(const Config& stated) {
  const Config config = stated.with_defaults(R"({
      "max_position_embeddings": 4096, "num_key_value_heads": 32, "partial_rotary_factor": 0.25})");
  const LayerNorm norm = read_layer_norm(config, "layer_norm_eps", 1e-5);
  Attention attention = read_attention(config, {.fraction_key = kRotaryFraction});
  attention.qkv_bias = config.flag("use_qkv_bias", false);
  const bool has_qk_norm = config.flag("qk_layernorm", false);
  const GatedMlp mlp = read_gated_mlp(config);

  const auto self_attention = [=](Builder& b, ValueId x, const Layer& layer) {
    Qkv qkv = attention.project(b, x, layer);
    if (const int size = attention.shape.head_size; has_qk_norm) {
      qkv.q = norm.per_head_apart(b, qkv.q, size, layer / "self_attn.q_layernorm");
      qkv.k = norm.per_head_apart(b, qkv.k, size, layer / "self_attn.k_layernorm");
    }
    return attention.output(b, attention.attend(b, qkv, layer), layer);
  };
  return standard_decoder(config, attention.max_context, norm,
                          config.flag("use_parallel_residual", false)
                              ? parallel_layer(norm, self_attention, mlp)
                              : llama_layer(norm, self_attention, mlp));
}

Architecture orion(const Config& stated) {
  const Config config = stated.with_defaults(R"({"max_position_embeddings": 4096})");
  const LayerNorm norm = read_layer_norm(config, "rms_norm_eps", 1e-5);
  const Attention attention = read_attention_with_bias(config);
  return standard_decoder(config, attention.max_context, norm,
                          llama_layer(norm, attention, read_gated_mlp(config)));
}

}  // namespace plait::models
