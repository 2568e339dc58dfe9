// OLMoE and MiniMax M2: Llama's layer with experts, in which the whole queries and keys are
// normalized.
#include <fmt/core.h>

#include <algorithm>

#include "models/blocks/moe.h"
#include "models/families/llama.h"

namespace plait::models {
namespace {

// Queries, keys and values are clamped to `limit`, unless it is 0.
Architecture with_whole_qk_norm(const Config& config, const Attention& attention, const Moe& moe,
                                float limit = 0) {
  const RmsNorm norm = read_rms_norm(config);
  const auto self_attention = [=](Builder& b, ValueId x, const Layer& layer) {
    Qkv qkv = attention.project(b, x, layer);
    qkv.q = norm(b, qkv.q, layer / "self_attn.q_norm");
    qkv.k = norm(b, qkv.k, layer / "self_attn.k_norm");
    return attention.output(b, attention.attend(b, clipped(b, qkv, limit), layer), layer);
  };
  return standard_decoder(config, attention.max_context, norm,
                          llama_layer(norm, self_attention, moe));
}

}  // namespace

Architecture olmoe(const Config& stated) {
  const Config config = stated.with_defaults(
      R"({"max_position_embeddings": 4096, "rms_norm_eps": 1e-5, "num_experts_per_tok": 8})");
  Moe moe =
      read_moe(config, 64, "intermediate_size", read_activation(config, "hidden_act", "silu"));
  if (!config.flag("norm_topk_prob", false)) {
    moe.rule.routing_weights = program::Experts::RoutingWeights::softmax_of_all;
  }
  const auto limit = static_cast<float>(config.number("clip_qkv", kMultiplierRange, 0));
  return with_whole_qk_norm(config, read_attention_with_bias(config), moe, limit);
}

Architecture minimax_m2(const Config& stated) {
  Config config = stated.with_defaults(R"({
      "max_position_embeddings": 196608, "num_key_value_heads": 8, "head_dim": 128,
      "rope_theta": 5e6, "num_experts_per_tok": 8})");
  if (const int head_size = config.integer("head_dim", kHeadSizeRange); config.has("rotary_dim")) {
    // The fraction is multiplied by the head size and rounded down, hence the half.
    const double rotated = config.integer("rotary_dim", {2, 1.0 * head_size}) + 0.5;
    config = config.with_defaults(
        fmt::format(R"({{"{}": {}}})", kRotaryFraction, std::min(rotated / head_size, 1.0)));
  }
  Moe moe =
      read_moe(config, 256, "intermediate_size", read_activation(config, "hidden_act", "silu"));
  moe.rule.routing_weights = program::Experts::RoutingWeights::sigmoid_of_top_k;
  moe.selection_bias = "mlp.e_score_correction_bias";
  return with_whole_qk_norm(config, read_attention(config, {.fraction_key = kRotaryFraction}), moe);
}

}  // namespace plait::models
