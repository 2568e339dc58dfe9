// LFM2, its mixture, and LFM3.
#include "base/json.h"
#include "formats/gguf/architectures/common.h"

namespace plait::formats::gguf {
namespace {

constexpr TensorName kLfmTensors[] = {
    {"blk.#.attn_norm", "model.layers.#.operator_norm"},
    {"blk.#.shortconv.in_proj", "model.layers.#.conv.in_proj"},
    {"blk.#.shortconv.conv", "model.layers.#.conv.conv"},
    {"blk.#.shortconv.out_proj", "model.layers.#.conv.out_proj"},
    {"blk.#.ffn_norm", "model.layers.#.ffn_norm"},
    {"blk.#.ffn_gate", "model.layers.#.feed_forward.w1"},
    {"blk.#.ffn_up", "model.layers.#.feed_forward.w3"},
    {"blk.#.ffn_down", "model.layers.#.feed_forward.w2"},
    {"output_norm", "model.embedding_norm"},
};

constexpr TensorName kLfm2Tensors[] = {
    {"blk.#.attn_q_norm", "model.layers.#.self_attn.q_layernorm"},
    {"blk.#.attn_k_norm", "model.layers.#.self_attn.k_layernorm"},
    {"blk.#.attn_output", "model.layers.#.self_attn.out_proj"},
    {"blk.#.ffn_gate_inp", "model.layers.#.feed_forward.gate"},
    {"blk.#.exp_probs_b.bias", "model.layers.#.feed_forward.expert_bias"},
    {"blk.#.ffn_gate_exps", "model.layers.#.feed_forward.experts.gate_proj"},
    {"blk.#.ffn_up_exps", "model.layers.#.feed_forward.experts.up_proj"},
    {"blk.#.ffn_gate_up_exps", "model.layers.#.feed_forward.experts.gate_up_proj"},
    {"blk.#.ffn_down_exps", "model.layers.#.feed_forward.experts.down_proj"},
    {"token_embd_norm", "model.embedding_norm"},
};

constexpr TensorName kLfm3Tensors[] = {
    {"blk.#.attn_gate", "model.layers.#.self_attn.gate_proj"},
    {"blk.#.post_attention_norm", "model.layers.#.post_operator_norm"},
    {"blk.#.post_ffw_norm", "model.layers.#.post_ffn_norm"},
};

void finish_lfm(Settings& file, Json& config) {
  config["norm_eps"] = file.number("attention.layer_norm_rms_epsilon");
  config["conv_L_cache"] = file.number("shortconv.l_cache");
  config["conv_bias"] = !file.shape_in_some_layer("shortconv.conv.bias").empty();
  add_layers_by_kv_heads(file, config, "conv");
}

void finish_lfm2(Settings& file, Json& config) {
  finish_lfm(file, config);
  config["block_auto_adjust_ff_dim"] = false;
  // The converter rounds this size up in one case where transformers does not.
  const auto shape = file.shape_in_some_layer("ffn_up.weight");
  if (!shape.empty()) config["intermediate_size"] = shape[0];
}

void finish_lfm2_moe(Settings& file, Json& config) {
  constexpr int kSigmoid = 2;
  finish_lfm(file, config);
  add_experts(file, config);
  file.require("expert_gating_func", kSigmoid);
  config["moe_intermediate_size"] = file.number("expert_feed_forward_length");
  config["num_dense_layers"] = file.number("leading_dense_block_count", 0);
  config["use_expert_bias"] = !file.shape_in_some_layer("exp_probs_b.bias").empty();
  config["norm_topk_prob"] = file.flag("expert_weights_norm", true);
  config["routed_scaling_factor"] = file.number("expert_weights_scale", 1);
}

void finish_lfm3(Settings& file, Json& config) {
  finish_lfm(file, config);
  const std::vector<bool> slides = file.layer_flags("attention.sliding_window_pattern");
  for (size_t layer = 0; layer < slides.size(); ++layer) {
    if (slides[layer]) config["layer_types"][layer] = "sliding_attention";
  }
  config["sliding_window"] = file.number(kWindow, 0);
  config["use_attention_gate"] = !file.shape_in_some_layer("attn_gate.weight").empty();
  config["use_sandwich_norm"] = !file.shape_in_some_layer("post_ffw_norm.weight").empty();

  Json full = config.value("rope_scaling", Json::object());
  const auto divisors = full.value("divisors", std::vector<float>());
  if (const auto fraction = turning_fraction(divisors)) {
    full = {{"rope_type", "proportional"}, {"partial_rotary_factor", *fraction}};
  }
  config.erase("rope_scaling");
  config["rope_parameters"] = {
      {"full_attention", full},
      {"sliding_attention", {{"rope_theta", file.number("rope.freq_base_swa", 1e4)}}}};
  config["rope_parameters"]["full_attention"]["rope_theta"] = file.number("rope.freq_base", 1e6);
}

void undo_lfm(Settings& file, TensorEdits& tensors) {
  tensors.reshape("blk.#.shortconv.conv.weight", {-1, 1, file.count("shortconv.l_cache")});
}

// clang-format off
constexpr Architecture kLfmArchitectures[] = {
    {"lfm2", "lfm2", Rope::whole, kLlamaSettings, {kLlamaTensors, kLfmTensors, kLfm2Tensors},
     finish_lfm2, undo_lfm},
    {"lfm2moe", "lfm2_moe", Rope::whole, kLlamaSettings, {kLlamaTensors, kLfmTensors, kLfm2Tensors},
     finish_lfm2_moe, undo_lfm},
    {"lfm3", "lfm3", Rope::whole, kLlamaSettings,
     {kLlamaTensors, kHeadNorms, kLfmTensors, kLfm3Tensors}, finish_lfm3, undo_lfm},
};
// clang-format on

}  // namespace

std::span<const Architecture> lfm_architectures() { return kLfmArchitectures; }

}  // namespace plait::formats::gguf
