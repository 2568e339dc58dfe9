// Qwen3: a pre-norm layer that also normalizes each head of the queries and keys (QK-norm).
// Qwen3-MoE has routed experts in place of the MLP, and Qwen3-Embedding has no lm_head.
// Qwen3-VL has either with M-RoPE, and without windows.
#include "models/blocks/moe.h"
#include "models/families/llama.h"

namespace plait::models {
namespace {

constexpr RopeDialect kQwen3VlRope = {.mrope = Mrope{{24, 20, 20}, true}};
constexpr std::string_view kDefaultsOfQwen3Vl =
    R"({"vocab_size": 151936, "max_position_embeddings": 128000, "rope_theta": 5e5})";

Architecture qwen3_with(const Config& config, std::vector<int> windows, const Block& mlp,
                        const RopeDialect& rope = {}) {
  const RmsNorm norm = read_rms_norm(config);
  Attention attention = read_attention_with_bias(config, rope);
  attention.windows = std::move(windows);
  const int head_size = attention.shape.head_size;

  const auto qwen3_layer = [=](Builder& b, ValueId x, const Layer& layer) {
    Qkv qkv = attention.project(b, norm(b, x, layer / "input_layernorm"), layer);
    qkv.q = norm.per_head(b, qkv.q, head_size, layer / "self_attn.q_norm");
    qkv.k = norm.per_head(b, qkv.k, head_size, layer / "self_attn.k_norm");
    x = b.add(attention.output(b, attention.attend(b, qkv, layer), layer), x);

    return b.add(mlp(b, norm(b, x, layer / "post_attention_layernorm"), layer), x);
  };
  return standard_decoder(config, attention.max_context, norm, qwen3_layer);
}

}  // namespace

Architecture qwen3(const Config& stated) {
  const Config config = stated.with_defaults(
      R"({"max_position_embeddings": 32768, "num_key_value_heads": 32, "head_dim": 128})");
  const GatedMlp mlp = read_gated_mlp(config);
  return qwen3_with(config, read_later_windows(config), mlp);
}

Architecture qwen3_moe(const Config& stated) {
  const Config config = stated.with_defaults(R"({
      "max_position_embeddings": 32768, "num_key_value_heads": 4, "intermediate_size": 6144,
      "num_experts_per_tok": 8, "moe_intermediate_size": 768})");
  const Moe moe = read_qwen_moe(config, 128);
  const Block mlp = sparse_or_dense(config, moe, read_gated_mlp(config));
  const bool slides = config.flag("use_sliding_window", false);
  return qwen3_with(config, slides ? read_uniform_windows(config) : std::vector<int>(), mlp);
}

Architecture qwen3_vl(const Config& stated) {
  const Config config = stated.with_defaults(kDefaultsOfQwen3Vl).with_defaults(R"({
      "hidden_size": 4096, "intermediate_size": 22016, "num_hidden_layers": 32,
      "num_attention_heads": 32, "num_key_value_heads": 32, "head_dim": 128})");
  return qwen3_with(config, {}, read_gated_mlp(config), kQwen3VlRope);
}

Architecture qwen3_vl_moe(const Config& stated) {
  const Config config = stated.with_defaults(kDefaultsOfQwen3Vl).with_defaults(R"({
      "hidden_size": 2048, "intermediate_size": 5632, "num_hidden_layers": 24,
      "num_attention_heads": 16, "num_key_value_heads": 16, "num_experts_per_tok": 4,
      "moe_intermediate_size": 1408})");
  const Moe moe =
      read_moe(config, 60, "moe_intermediate_size", read_activation(config, "hidden_act", "silu"));
  return qwen3_with(config, {}, sparse_or_dense(config, moe, read_gated_mlp(config)), kQwen3VlRope);
}

Architecture qwen3_embedding(const Config& config) {
  refuse_if_true(config, "use_sliding_window");
  return qwen3(config);
}

}  // namespace plait::models
