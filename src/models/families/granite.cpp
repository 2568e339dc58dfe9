// Granite: Llama with constant factors on its embeddings, scores, branches and logits. Its
// mixtures have experts in place of the MLP, or beside it.
#include "models/blocks/moe.h"
#include "models/families/llama.h"

namespace plait::models {
namespace {

Architecture granite_with(const Config& config, const Block& mlp) {
  const auto multiplier = [&](std::string_view key) {
    return static_cast<float>(config.number(key, kMultiplierRange, 1));
  };
  const RmsNorm norm = read_rms_norm(config);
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

}  // namespace

Architecture granite(const Config& config) {
  return granite_with(config, read_gated_mlp_with_bias(config));
}

Architecture granite_moe(const Config& stated) {
  const Config config = stated.with_defaults(R"({"num_experts_per_tok": 2})");
  const bool may_share = config.text("model_type") == "granitemoeshared";
  const int shared_size =
      may_share ? config.integer("shared_intermediate_size", {0, kFeedForwardRange.max}, 0) : 0;
  return granite_with(config, read_granite_moe(config, shared_size));
}

}  // namespace plait::models
