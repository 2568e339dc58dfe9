// MiniMax M3: Llama's layer with QK-norm, norms that multiply by 1 + weight, and gpt-oss's clamped
// SwiGLU in its MLPs and experts.
#include <algorithm>
#include <limits>

#include "models/blocks/moe.h"
#include "models/families/llama.h"

namespace plait::models {
namespace {

struct ClampedMlp {
  int inner_size;
  program::Experts::Clamp clamp;
  std::string module;

  ValueId operator()(Builder& b, ValueId x, const Layer& layer) const {
    ValueId gate = linear(b, x, inner_size, layer / module + ".gate_proj", false);
    ValueId up = linear(b, x, inner_size, layer / module + ".up_proj", false);
    gate = b.clamp(gate, std::numeric_limits<float>::lowest(), clamp.limit);
    up = b.affine(b.clamp(up, -clamp.limit, clamp.limit), {}, program::constant({1}), 1);
    const ValueId inner = b.multiply(b.gate(gate, b.scale(gate, clamp.slope)), up);
    return linear(b, inner, b.width(x), layer / module + ".down_proj", false);
  }
};

Block read_m3_mlp(const Config& config) {
  const auto number = [&](std::string_view key, double usual) {
    return static_cast<float>(config.number(key, kMultiplierRange, usual));
  };
  const program::Experts::Clamp clamp{number("swiglu_limit", 7), number("swiglu_alpha", 1.702)};
  Moe moe = read_moe(config, 128, "intermediate_size", program::Activation::silu);
  moe.rule.routing_weights = program::Experts::RoutingWeights::sigmoid_of_top_k;
  moe.rule.clamp = clamp;
  moe.rule.scale = number("routed_scaling_factor", 2);
  moe.selection_bias = "mlp.e_score_correction_bias";
  const ClampedMlp dense{config.integer("dense_intermediate_size", kFeedForwardRange, 12288), clamp,
                         "mlp"};
  const ClampedMlp shared{config.integer("shared_intermediate_size", kFeedForwardRange, 3072),
                          clamp, "mlp.shared_experts"};
  return by_mlp_layer_types(config, dense, with_shared_mlp(moe, shared),
                            [flags = config.integers("moe_layer_freq", {0, 1})](int layer) {
                              return layer >= std::ssize(flags) || flags[layer] == 1;
                            });
}

// The published config has these settings in a section, and transformers saves them outside it.
int read_m3_budget(const Config& config) {
  int blocks = config.integer("index_topk_blocks", kHiddenRange, 16);
  int block_size = config.integer("index_block_size", kHiddenRange, 128);
  const std::vector<std::string> types = config.texts("layer_types");
  bool is_sparse = std::ranges::count(types, kFullLayer) < std::ssize(types);
  if (const std::optional<Config> sparse = config.section("sparse_attention_config")) {
    blocks = sparse->integer("sparse_topk_blocks", kHiddenRange, blocks);
    block_size = sparse->integer("sparse_block_size", kHiddenRange, block_size);
    is_sparse |= std::ranges::count(sparse->integers("sparse_attention_freq", {0, 1}), 1) > 0;
    config.ignore("sparse_attention_config");
  }
  return static_cast<int>(is_sparse ? std::min(1.0 * blocks * block_size, kContextRange.max)
                                    : kContextRange.max);
}

}  // namespace

Architecture minimax_m3(const Config& stated) {
  const Config config = stated.with_defaults(R"({
      "max_position_embeddings": 524288, "num_key_value_heads": 4, "head_dim": 128,
      "rope_theta": 5e6, "num_experts_per_tok": 4})");
  config.ignore("rotary_dim");  // transformers follows partial_rotary_factor alone.
  const RmsNorm norm = read_rms_norm(config, 1);
  const Attention attention = read_attention(config, {.fraction_key = kRotaryFraction});

  const auto self_attention = [=](Builder& b, ValueId x, const Layer& layer) {
    Qkv qkv = attention.project(b, x, layer);
    qkv.q = norm.per_head(b, qkv.q, attention.shape.head_size, layer / "self_attn.q_norm");
    qkv.k = norm.per_head(b, qkv.k, attention.shape.head_size, layer / "self_attn.k_norm");
    return attention.output(b, attention.attend(b, qkv, layer), layer);
  };
  Architecture model = standard_decoder(config, attention.max_context, norm,
                                        llama_layer(norm, self_attention, read_m3_mlp(config)));
  run_without_indexer(model, read_m3_budget(config));
  return model;
}

}  // namespace plait::models
