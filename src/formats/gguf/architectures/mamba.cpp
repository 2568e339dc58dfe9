// The hybrids of Mamba-2 and attention: Granite 4 and Nemotron-H.
#include <fmt/core.h>

#include "base/json.h"
#include "formats/gguf/architectures/common.h"

namespace plait::formats::gguf {
namespace {

constexpr Setting kGraniteMambaSettings[] = {
    {"ssm.conv_kernel", "mamba_d_conv"},
    {"ssm.group_count", "mamba_n_groups"},
    {"ssm.state_size", "mamba_d_state"},
    {"ssm.time_step_rank", "mamba_n_heads"},
};

// Without experts, the converter stores the shared MLP as a plain one.
constexpr TensorName kGraniteHybridTensors[] = {
    {"blk.#.ssm_in", "model.layers.#.mamba.in_proj"},
    {"blk.#.ssm_conv1d", "model.layers.#.mamba.conv1d"},
    {"blk.#.ssm_dt.bias", "model.layers.#.mamba.dt_bias"},
    {"blk.#.ssm_a", "model.layers.#.mamba.A_log"},
    {"blk.#.ssm_d", "model.layers.#.mamba.D"},
    {"blk.#.ssm_norm", "model.layers.#.mamba.norm"},
    {"blk.#.ssm_out", "model.layers.#.mamba.out_proj"},
    {"blk.#.ffn_gate", "model.layers.#.shared_mlp.gate_proj"},
    {"blk.#.ffn_up", "model.layers.#.shared_mlp.up_proj"},
    {"blk.#.ffn_down", "model.layers.#.shared_mlp.down_proj"},
    {"blk.#.ffn_gate_shexp", "model.layers.#.shared_mlp.gate_proj"},
    {"blk.#.ffn_up_shexp", "model.layers.#.shared_mlp.up_proj"},
    {"blk.#.ffn_down_shexp", "model.layers.#.shared_mlp.down_proj"},
};

constexpr Setting kNemotronHSettings[] = {
    {"context_length", "max_position_embeddings"},
    {"embedding_length", "hidden_size"},
    {"attention.head_count", "num_attention_heads"},
    {"attention.key_length", "head_dim"},
    {"attention.layer_norm_rms_epsilon", "layer_norm_epsilon", false},
    {"attention.layer_norm_epsilon", "layer_norm_epsilon", false},
    {"ssm.conv_kernel", "conv_kernel"},
    {"ssm.group_count", "n_groups"},
    {"ssm.state_size", "ssm_state_size"},
    {"ssm.time_step_rank", "mamba_num_heads"},
    {"expert_group_count", "n_group", false},
    {"expert_group_used_count", "topk_group", false},
    {"expert_shared_feed_forward_length", "moe_shared_expert_intermediate_size", false},
    {"expert_weights_scale", "routed_scaling_factor", false},
    {"moe_latent_size", "moe_latent_size", false},
};

constexpr TensorName kNemotronHTensors[] = {
    {"token_embd", "backbone.embeddings"},
    {"blk.#.attn_norm", "backbone.layers.#.norm"},
    {"blk.#.ssm_in", "backbone.layers.#.mixer.in_proj"},
    {"blk.#.ssm_conv1d", "backbone.layers.#.mixer.conv1d"},
    {"blk.#.ssm_dt.bias", "backbone.layers.#.mixer.dt_bias"},
    {"blk.#.ssm_a", "backbone.layers.#.mixer.A_log"},
    {"blk.#.ssm_d", "backbone.layers.#.mixer.D"},
    {"blk.#.ssm_norm", "backbone.layers.#.mixer.norm"},
    {"blk.#.ssm_out", "backbone.layers.#.mixer.out_proj"},
    {"blk.#.attn_q", "backbone.layers.#.mixer.q_proj"},
    {"blk.#.attn_k", "backbone.layers.#.mixer.k_proj"},
    {"blk.#.attn_v", "backbone.layers.#.mixer.v_proj"},
    {"blk.#.attn_output", "backbone.layers.#.mixer.o_proj"},
    {"blk.#.ffn_up", "backbone.layers.#.mixer.up_proj"},
    {"blk.#.ffn_down", "backbone.layers.#.mixer.down_proj"},
    {"blk.#.ffn_gate_inp", "backbone.layers.#.mixer.gate"},
    {"blk.#.exp_probs_b.bias", "backbone.layers.#.mixer.gate.e_score_correction_bias"},
    {"blk.#.ffn_up_exps", "backbone.layers.#.mixer.experts.up_proj"},
    {"blk.#.ffn_down_exps", "backbone.layers.#.mixer.experts.down_proj"},
    {"blk.#.ffn_up_shexp", "backbone.layers.#.mixer.shared_experts.up_proj"},
    {"blk.#.ffn_down_shexp", "backbone.layers.#.mixer.shared_experts.down_proj"},
    {"blk.#.ffn_latent_down", "backbone.layers.#.mixer.fc1_latent_proj"},
    {"blk.#.ffn_latent_up", "backbone.layers.#.mixer.fc2_latent_proj"},
    {"output_norm", "backbone.norm_f"},
    {"output", "lm_head"},
};

bool has_bias(Settings& file, std::string_view module) {
  return !file.shape_in_some_layer(fmt::format("{}.bias", module)).empty();
}

void finish_granite_hybrid(Settings& file, Json& config) {
  add_granite_multipliers(file, config);
  add_layers_by_kv_heads(file, config, "linear_attention");
  file.copy(kGraniteMambaSettings, config);
  config["mamba_expand"] = file.number("ssm.inner_size") / file.count("embedding_length");
  config["mamba_conv_bias"] = has_bias(file, "ssm_conv1d");
  config["mamba_proj_bias"] = has_bias(file, "ssm_in");
  config["position_embedding_type"] = file.flag("rope.scaling.finetuned", true) ? "rope" : "nope";
  config["shared_intermediate_size"] =
      file.number("expert_shared_feed_forward_length", file.number("feed_forward_length"));
  config["num_local_experts"] = file.number("expert_count", 0);
  if (file.number("expert_count", 0) != 0) add_experts(file, config);
}

// The tensors tell a layer's kind. The lists of sizes do not, if there are MLPs beside mixtures.
std::string nemotron_pattern(Settings& file) {
  std::string pattern;
  for (int layer = 0, layers = file.layers(); layer < layers; ++layer) {
    const auto has = [&](const char* module) { return file.layer_has(layer, module); };
    pattern += has("ssm_in") ? 'M' : has("attn_output") ? '*' : has("ffn_gate_inp") ? 'E' : '-';
  }
  return pattern;
}

// The converter reorders the queries and keys of each head alike, which changes no score.
void finish_nemotron_h(Settings& file, Json& config) {
  config["hybrid_override_pattern"] = nemotron_pattern(file);
  config["num_key_value_heads"] =
      file.count_where_used("attention.head_count_kv", file.count("attention.head_count"));
  config["mamba_head_dim"] = file.number("ssm.inner_size") / file.count("ssm.time_step_rank");
  config["use_conv_bias"] = has_bias(file, "ssm_conv1d");
  config["use_bias"] = has_bias(file, "ssm_in");
  config["mlp_bias"] = has_bias(file, "ffn_up") || has_bias(file, "ffn_up_shexp");
  const auto dense = file.shape_in_some_layer("ffn_up.weight");
  if (!dense.empty()) config["intermediate_size"] = dense[0];
  for (const char* idle :
       {"feed_forward_length", "expert_shared_count", "rope.dimension_count", "rope.freq_base"}) {
    file.key(idle);
  }
  config["norm_topk_prob"] = file.flag("expert_weights_norm", false);
  if (file.number("expert_count", 0) == 0) return;
  add_experts(file, config);
  config["moe_intermediate_size"] = file.count_where_used("expert_feed_forward_length");
}

void undo_mamba(Settings& file, TensorEdits& tensors) {
  tensors.reshape("blk.#.ssm_conv1d.weight", {-1, 1, file.count("ssm.conv_kernel")});
  undo_decay_rates(tensors);
}

// clang-format off
constexpr Architecture kMambaArchitectures[] = {
    {"granitehybrid", "granitemoehybrid", Rope::interleaved, kLlamaSettings,
     {kLlamaTensors, kMixtures, kGraniteHybridTensors}, finish_granite_hybrid, undo_mamba},
    {"nemotron_h", "nemotron_h", Rope::none, kNemotronHSettings, {kNemotronHTensors},
     finish_nemotron_h, undo_mamba},
    {"nemotron_h_moe", "nemotron_h", Rope::none, kNemotronHSettings, {kNemotronHTensors},
     finish_nemotron_h, undo_mamba},
};
// clang-format on

}  // namespace

std::span<const Architecture> mamba_architectures() { return kMambaArchitectures; }

}  // namespace plait::formats::gguf
