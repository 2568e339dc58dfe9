// GPT-2, GPT-NeoX and gpt-oss.
#include "base/json.h"
#include "formats/gguf/architectures/common.h"

namespace plait::formats::gguf {
namespace {

constexpr Setting kGpt2Settings[] = {
    {"context_length", "n_positions"},  {"embedding_length", "n_embd"},
    {"feed_forward_length", "n_inner"}, {"block_count", "n_layer"},
    {"attention.head_count", "n_head"}, {"attention.layer_norm_epsilon", "layer_norm_epsilon"},
};

constexpr Setting kNeoxSettings[] = {
    {"context_length", "max_position_embeddings"},
    {"embedding_length", "hidden_size"},
    {"feed_forward_length", "intermediate_size"},
    {"block_count", "num_hidden_layers"},
    {"attention.head_count", "num_attention_heads"},
    {"attention.layer_norm_epsilon", "layer_norm_eps"},
};

constexpr TensorName kNeoxTensors[] = {
    {"token_embd", "gpt_neox.embed_in"},
    {"blk.#.attn_norm", "gpt_neox.layers.#.input_layernorm"},
    {"blk.#.attn_qkv", "gpt_neox.layers.#.attention.query_key_value"},
    {"blk.#.attn_output", "gpt_neox.layers.#.attention.dense"},
    {"blk.#.ffn_norm", "gpt_neox.layers.#.post_attention_layernorm"},
    {"blk.#.ffn_up", "gpt_neox.layers.#.mlp.dense_h_to_4h"},
    {"blk.#.ffn_down", "gpt_neox.layers.#.mlp.dense_4h_to_h"},
    {"output_norm", "gpt_neox.final_layer_norm"},
    {"output", "embed_out"},
};

constexpr TensorName kGptOssTensors[] = {
    {"blk.#.attn_sinks.weight", "model.layers.#.self_attn.sinks"},
    {"blk.#.post_attention_norm", "model.layers.#.post_attention_layernorm"},
    {"blk.#.ffn_gate_inp", "model.layers.#.mlp.router"},
    {"blk.#.ffn_gate_exps", "model.layers.#.mlp.experts.gate_proj"},
    {"blk.#.ffn_up_exps", "model.layers.#.mlp.experts.up_proj"},
    {"blk.#.ffn_down_exps", "model.layers.#.mlp.experts.down_proj"},
};

void finish_gpt_neox(Settings& file, Json& config) {
  config["use_parallel_residual"] = file.flag("use_parallel_residual", true);
}

void finish_gpt_oss(Settings& file, Json& config) {
  add_experts(file, config);
  add_mixed_windows(file, config, file.number(kWindow), 2);
  config["intermediate_size"] = file.number("expert_feed_forward_length");
  if (config.contains("rope_scaling")) {
    // The first files leave this out, and the model was trained without truncation.
    config["rope_scaling"]["truncate"] = file.flag("rope.scaling.yarn_truncate", false);
  } else {
    config["rope_parameters"]["rope_type"] = "default";
  }
}

// clang-format off
constexpr Architecture kGptArchitectures[] = {
    {"gpt-oss", "gpt_oss", Rope::whole, kLlamaSettings, {kLlamaTensors, kGptOssTensors},
     finish_gpt_oss},
    {"gpt2", "gpt2", Rope::none, kGpt2Settings, {kGpt2Tensors}},
    {"gptneox", "gpt_neox", Rope::partial, kNeoxSettings, {kNeoxTensors}, finish_gpt_neox},
};
// clang-format on

}  // namespace

std::span<const Architecture> gpt_architectures() { return kGptArchitectures; }

}  // namespace plait::formats::gguf
