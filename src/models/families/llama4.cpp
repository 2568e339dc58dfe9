// Llama 4: most layers have RoPE and attend within chunks. The rest have no RoPE, and queries that
// grow with their position. A token's routing weight scales its input to an expert.
#include <algorithm>

#include "models/blocks/moe.h"
#include "models/families/llama.h"

namespace plait::models {
namespace {

program::Rope read_llama4_growth(const Config& config) {
  // The first configs have a 4 here.
  constexpr std::string_view kSwitch = "attn_temperature_tuning";
  const bool is_on = config.is_number(kSwitch) ? config.number(kSwitch, {0, 1e6}) != 0
                                               : config.flag(kSwitch, true);
  const program::Rope::QueryGrowth growth{
      static_cast<float>(config.number("attn_scale", {0, 100}, 0.1)),
      config.integer("floor_scale", kContextRange, 8192), 1};
  return is_on ? program::Rope{.query_growth = growth} : program::Rope{};
}

Block read_llama4_attention(const Config& config, Attention attention, float epsilon) {
  const std::vector<int> has_rope = read_rope_layers(config);
  const int chunk = config.integer("attention_chunk_size", kContextRange, 0);
  for (const bool is_chunked : read_layer_types(config, "chunked_attention",
                                                [&](int layer) { return has_rope[layer] != 0; })) {
    attention.windows.push_back(is_chunked ? chunk : 0);
  }
  attention.has_chunks = true;
  Attention without_rope = attention;
  without_rope.full_rope = without_rope.sliding_rope = read_llama4_growth(config);

  // The norm follows RoPE, which is the same as coming first and undoing RoPE's magnitude.
  const bool has_qk_norm = config.flag("use_qk_norm", true);
  program::Rope& rope = attention.full_rope;
  rope.interleaved = true;
  if (has_qk_norm) {
    epsilon /= rope.magnitude * rope.magnitude;
    rope.magnitude = 1;
  }
  attention.sliding_rope = rope;

  return [=](Builder& b, ValueId x, const Layer& layer) {
    if (has_rope[layer.index] == 0) return without_rope(b, x, layer);
    Qkv qkv = attention.project(b, x, layer);
    if (has_qk_norm) {
      qkv.q = b.normalize(qkv.q, program::Norm::Kind::rms, attention.shape.head_size, epsilon);
      qkv.k = b.normalize(qkv.k, program::Norm::Kind::rms, attention.shape.head_size, epsilon);
    }
    return attention.output(b, attention.attend(b, qkv, layer), layer);
  };
}

Block read_llama4_feed_forward(const Config& config) {
  const program::Activation activation = read_activation(config, "hidden_act", "silu");
  const GatedMlp dense{config.integer("intermediate_size_mlp", kFeedForwardRange), activation,
                       false, "feed_forward"};
  std::vector<int> sparse_layers = config.integers("moe_layers", {0, kLayersRange.max});
  if (!config.has("moe_layers")) {
    const int step = config.integer("interleave_moe_layer_step", kLayersRange, 1);
    for (int layer = step - 1; layer < kLayersRange.max; layer += step)
      sparse_layers.push_back(layer);
  }
  if (sparse_layers.empty()) return dense;

  Moe moe = read_moe(config, 16, "intermediate_size", activation);
  moe.rule.routing_weights = program::Experts::RoutingWeights::sigmoid;
  moe.rule.weighs_input = true;
  moe.module = "feed_forward.experts";
  moe.router = "feed_forward.router";
  moe.transposed = true;
  const Block sparse = with_shared_mlp(
      moe, GatedMlp{moe.inner_size, activation, false, "feed_forward.shared_expert"});
  return [=](Builder& b, ValueId x, const Layer& layer) {
    const bool is_sparse = std::ranges::count(sparse_layers, layer.index) > 0;
    return is_sparse ? sparse(b, x, layer) : dense(b, x, layer);
  };
}

}  // namespace

Architecture llama4(const Config& stated) {
  const Config config = stated.with_defaults(R"({
      "max_position_embeddings": 131072, "num_key_value_heads": 8, "head_dim": 128,
      "rms_norm_eps": 1e-5, "rope_theta": 5e5, "attention_chunk_size": 8192,
      "intermediate_size_mlp": 16384, "num_experts_per_tok": 1})");
  const RmsNorm norm = read_rms_norm(config);
  const Attention attention = read_attention_with_bias(config);
  const Block self_attention = read_llama4_attention(config, attention, norm.epsilon);
  return standard_decoder(config, attention.max_context, norm,
                          llama_layer(norm, self_attention, read_llama4_feed_forward(config)));
}

}  // namespace plait::models
