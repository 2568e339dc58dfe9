// Gemma 3: a norm before and after each branch, and one on each head of the queries and keys
// (QK-norm). Five layers in six have a sliding window, and a RoPE of their own with no scaling.
// EmbeddingGemma is the same, attending both ways.
#include "models/families/gemma.h"

namespace plait::models {
namespace {

Attention read_gemma3_attention(const Config& config) {
  if (config.is_null("sliding_window")) {
    config.refuse("sliding_window", "is null, but Gemma 3 needs one");
  }
  if (const auto parameters = config.section("rope_parameters")) {
    if (config.section("rope_scaling")) {
      config.refuse("rope_scaling", "is given beside rope_parameters. Keep only one of them");
    }
    if (!parameters->has(kFullLayer) && !parameters->has(kSlidingLayer)) {
      config.refuse("rope_parameters", "needs a section for full_attention or sliding_attention");
    }
  }
  Attention attention = read_attention_with_bias(
      config, {}, RopeDialect{.theta_key = "rope_local_base_freq", .takes_flat_scaling = false});
  attention.shape.scale = inverse_sqrt(config.number("query_pre_attn_scalar", kMultiplierRange));
  const int period = config.integer("sliding_window_pattern", kLayersRange, 6);
  attention.windows = read_windows(config, [&](int layer) { return (layer + 1) % period != 0; });
  return attention;
}

Architecture gemma3_with(const Config& stated, bool is_encoder) {
  const Config config = stated.with_defaults(kDefaultsSinceGemma2).with_defaults(R"({
      "vocab_size": 262208, "max_position_embeddings": 131072, "rope_theta": 1e6})");
  const RmsNorm norm = read_gemma_norm(config);
  const GatedMlp mlp = read_gated_mlp(config, "hidden_activation", "gelu_pytorch_tanh");
  Attention attention = read_gemma3_attention(config);
  attention.shape.causal = !is_encoder;
  for (int& window : attention.windows) {
    if (is_encoder && window > 0) window = window / 2 + 1;  // Half of it lies on each side.
  }
  const int head_size = attention.shape.head_size;

  const auto gemma3_layer = [=](Builder& b, ValueId x, const Layer& layer) {
    Qkv qkv = attention.project(b, norm(b, x, layer / "input_layernorm"), layer);
    qkv.q = norm.per_head(b, qkv.q, head_size, layer / "self_attn.q_norm");
    qkv.k = norm.per_head(b, qkv.k, head_size, layer / "self_attn.k_norm");
    ValueId h = attention.output(b, attention.attend(b, qkv, layer), layer);
    x = b.add(norm(b, h, layer / "post_attention_layernorm"), x);

    h = mlp(b, norm(b, x, layer / "pre_feedforward_layernorm"), layer);
    return b.add(norm(b, h, layer / "post_feedforward_layernorm"), x);
  };
  Architecture model = gemma_decoder(config, attention.max_context, gemma3_layer);
  model.logit_cap = read_soft_cap(config, "final_logit_softcapping");
  model.hparams.is_encoder = is_encoder;
  return model;
}

}  // namespace

Architecture gemma3(const Config& stated) { return gemma3_with(stated, false); }

Architecture embedding_gemma(const Config& stated) {
  stated.ignore("use_bidirectional_attention");
  return gemma3_with(stated.with_values(R"({"use_bidirectional_attention": false})"), true);
}

}  // namespace plait::models
