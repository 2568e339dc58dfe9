// LFM2: a pre-norm layer whose token mixer is a gated short convolution, or attention with QK-norm.
// LFM3 adds sliding windows, a gate on each attention head, and a norm after each branch.
#include <fmt/core.h>

#include <algorithm>

#include "models/blocks/convolution.h"
#include "models/blocks/moe.h"
#include "models/families/llama.h"

namespace plait::models {
namespace {

constexpr std::string_view kConvolutionLayer = "conv";
using LayerKinds = std::vector<std::string_view>;

constexpr std::string_view kDefaultsOfLfm2 = R"({
    "vocab_size": 65536, "hidden_size": 2048, "num_hidden_layers": 32, "num_attention_heads": 32,
    "num_key_value_heads": 8, "max_position_embeddings": 128000, "tie_word_embeddings": true,
    "rope_theta": 1e6, "conv_L_cache": 3})";

// These are for training, or repeat other keys.
constexpr std::string_view kIdleKeysOfLfm[] = {"block_dim",
                                               "block_mlp_init_scale",
                                               "block_norm_eps",
                                               "block_out_init_scale",
                                               "block_use_swiglu",
                                               "block_use_xavier_init",
                                               "conv_dim",
                                               "conv_dim_out",
                                               "conv_use_xavier_init",
                                               "full_attn_idxs",
                                               "num_heads",
                                               "theta",
                                               "use_pos_enc"};

RmsNorm read_lfm_norm(const Config& config) {
  const bool has_alias = config.text("model_type") == "lfm3";
  const std::string_view key = has_alias ? config.either("rms_norm_eps", "norm_eps") : "norm_eps";
  return {static_cast<float>(config.number(key, kEpsilonRange, 1e-5))};
}

Block lfm_mlp(int size) {
  return [=](Builder& b, ValueId x, const Layer& layer) {
    const ValueId gate = linear(b, x, size, layer / "feed_forward.w1", false);
    const ValueId up = linear(b, x, size, layer / "feed_forward.w3", false);
    const ValueId inner = b.multiply(b.activate(gate, program::Activation::silu), up);
    return linear(b, inner, b.width(x), layer / "feed_forward.w2", false);
  };
}

Architecture lfm_decoder(const Config& config, const LayerKinds& kinds, const Block& attention,
                         int max_context, const Block& mlp, bool has_norms_after = false) {
  for (const std::string_view key : kIdleKeysOfLfm) config.ignore(key);
  const RmsNorm norm = read_lfm_norm(config);
  const Block convolution = gated_convolution(config.integer("conv_L_cache", kTapsRange),
                                              config.flag("conv_bias", false));
  const auto lfm_layer = [=](Builder& b, ValueId x, const Layer& layer) {
    const Block& mixer = kinds[layer.index] == kConvolutionLayer ? convolution : attention;
    ValueId h = mixer(b, norm(b, x, layer / "operator_norm"), layer);
    x = b.add(has_norms_after ? norm(b, h, layer / "post_operator_norm") : h, x);

    h = mlp(b, norm(b, x, layer / "ffn_norm"), layer);
    return b.add(has_norms_after ? norm(b, h, layer / "post_ffn_norm") : h, x);
  };
  const bool is_tied = config.flag(config.either("tie_embedding", "tie_word_embeddings"), true);
  return standard_decoder(config.with_values(is_tied ? R"({"tie_word_embeddings": true})"
                                                     : R"({"tie_word_embeddings": false})"),
                          max_context, norm, lfm_layer, {.final_norm = "model.embedding_norm"});
}

Architecture lfm2_with(const Config& config, const Block& mlp) {
  const RmsNorm norm = read_lfm_norm(config);
  const Attention attention = read_attention(config);
  const auto normed_attention = [=](Builder& b, ValueId x, const Layer& layer) {
    Qkv qkv = attention.project(b, x, layer);
    qkv.q = norm.per_head(b, qkv.q, attention.shape.head_size, layer / "self_attn.q_layernorm");
    qkv.k = norm.per_head(b, qkv.k, attention.shape.head_size, layer / "self_attn.k_layernorm");
    return linear(b, attention.attend(b, qkv, layer), b.width(x), layer / "self_attn.out_proj",
                  false);
  };
  const std::vector<int> attending = config.integers("full_attn_idxs", {0, kLayersRange.max});
  const LayerKinds kinds =
      read_layer_kinds(config, "layer_types", {kFullLayer, kConvolutionLayer}, [&](int layer) {
        const bool attends =
            !config.has("full_attn_idxs") || std::ranges::count(attending, layer) > 0;
        return attends ? kFullLayer : kConvolutionLayer;
      });
  return lfm_decoder(config, kinds, normed_attention, attention.max_context, mlp);
}

int read_lfm2_mlp_size(const Config& config) {
  const std::string_view key = config.either("block_ff_dim", "intermediate_size");
  const int stated = config.integer(key, kFeedForwardRange, 12288);
  const double factor = config.number("block_ffn_dim_multiplier", {1e-2, 64}, 1);
  const int multiple = config.integer("block_multiple_of", kFeedForwardRange, 256);
  if (!config.flag("block_auto_adjust_ff_dim", true)) return stated;
  int size = 2 * stated / 3;
  if (!config.is_null("block_ffn_dim_multiplier"))
    size = round_up(static_cast<int>(factor * size), multiple);
  if (size == 0 || size > kFeedForwardRange.max) {
    config.refuse(key, fmt::format("leaves the MLP with a size of {}", size));
  }
  return size;
}

}  // namespace

Architecture lfm2(const Config& stated) {
  const Config config =
      stated.with_defaults(R"({"hidden_size": 2560})").with_defaults(kDefaultsOfLfm2);
  return lfm2_with(config, lfm_mlp(read_lfm2_mlp_size(config)));
}

Architecture lfm2_moe(const Config& stated) {
  const Config config = stated.with_defaults(kDefaultsOfLfm2).with_defaults(R"({
      "moe_intermediate_size": 1792, "num_experts": 32, "num_experts_per_tok": 4})");
  Moe sparse = read_sigmoid_moe(config, program::Activation::silu);
  sparse.rule.epsilon = 1e-6F;
  sparse.module = "feed_forward.experts";
  sparse.router = "feed_forward.gate";
  sparse.selection_bias = config.flag("use_expert_bias", true) ? "feed_forward.expert_bias" : "";
  const Block dense = lfm_mlp(config.integer("intermediate_size", kFeedForwardRange, 7168));
  const int dense_layers = config.integer("num_dense_layers", {0, kLayersRange.max}, 2);
  return lfm2_with(config, [=](Builder& b, ValueId x, const Layer& layer) {
    return layer.index < dense_layers ? dense(b, x, layer) : sparse(b, x, layer);
  });
}

Architecture lfm3(const Config& stated) {
  const Config config = stated
                            .with_defaults(R"({
      "vocab_size": 128000, "num_hidden_layers": 24, "num_attention_heads": 16, "head_dim": 128,
      "num_key_value_heads": 4, "conv_L_cache": 7, "sliding_window": 256, "rope_parameters": {
          "sliding_attention": {"rope_theta": 1e4}, "full_attention": {
              "rope_type": "proportional", "rope_theta": 1e6, "partial_rotary_factor": 0.5}}})")
                            .with_defaults(kDefaultsOfLfm2);
  const LayerKinds kinds = read_layer_kinds(
      config, "layer_types", {kFullLayer, kSlidingLayer, kConvolutionLayer}, [](int layer) {
        if (layer % 4 == 2) return kFullLayer;
        return layer % 4 == 0 && layer > 0 ? kSlidingLayer : kConvolutionLayer;
      });
  Attention attention = read_attention_with_bias(config);
  for (const std::string_view kind : kinds) {
    attention.windows.push_back(
        kind == kSlidingLayer ? config.integer("sliding_window", kContextRange) : 0);
  }
  const RmsNorm norm = read_lfm_norm(config);
  const int head_size = attention.shape.head_size;
  std::vector<int> head_of(config.flag("use_attention_gate", true) ? attention.q_width() : 0);
  for (int column = 0; column < std::ssize(head_of); ++column) head_of[column] = column / head_size;

  const auto gated_attention = [=](Builder& b, ValueId x, const Layer& layer) {
    Qkv qkv = attention.project(b, x, layer);
    qkv.q = norm.per_head(b, qkv.q, head_size, layer / "self_attn.q_norm");
    qkv.k = norm.per_head(b, qkv.k, head_size, layer / "self_attn.k_norm");
    ValueId h = attention.attend(b, qkv, layer);
    if (!head_of.empty()) {
      const program::Tensor gates{.name = layer / "self_attn.gate_proj.weight",
                                  .stays_float = true};
      h = b.gate(h, b.gather(b.linear(x, attention.shape.heads, gates), head_of));
    }
    return attention.output(b, h, layer);
  };
  return lfm_decoder(config, kinds, gated_attention, attention.max_context,
                     lfm_mlp(config.integer("intermediate_size", kFeedForwardRange, 7680)),
                     config.flag("use_sandwich_norm", true));
}

}  // namespace plait::models
