// DeepSeek, and architectures that have its attention or its routing.
#include "base/json.h"
#include "formats/gguf/architectures/common.h"

namespace plait::formats::gguf {
namespace {

constexpr TensorName kLatentTensors[] = {
    {"blk.#.attn_q_a", "model.layers.#.self_attn.q_a_proj"},
    {"blk.#.attn_q_a_norm", "model.layers.#.self_attn.q_a_layernorm"},
    {"blk.#.attn_q_b", "model.layers.#.self_attn.q_b_proj"},
    {"blk.#.attn_kv_a_mqa", "model.layers.#.self_attn.kv_a_proj_with_mqa"},
    {"blk.#.attn_kv_a_norm", "model.layers.#.self_attn.kv_a_layernorm"},
    {"blk.#.attn_kv_b", "model.layers.#.self_attn.kv_b_proj"},
    {"blk.#.attn_k_b", "model.layers.#.self_attn.k_b_proj"},
    {"blk.#.attn_v_b", "model.layers.#.self_attn.v_b_proj"},
};

constexpr TensorName kSharedExperts[] = {
    {"blk.#.exp_probs_b.bias", "model.layers.#.mlp.gate.e_score_correction_bias"},
    {"blk.#.ffn_gate_shexp", "model.layers.#.mlp.shared_experts.gate_proj"},
    {"blk.#.ffn_up_shexp", "model.layers.#.mlp.shared_experts.up_proj"},
    {"blk.#.ffn_down_shexp", "model.layers.#.mlp.shared_experts.down_proj"},
};

constexpr TensorName kGlmNorm[] = {
    {"blk.#.post_attention_norm", "model.layers.#.post_attention_layernorm"}};

constexpr TensorName kMiniMaxBias[] = {
    {"blk.#.exp_probs_b.bias", "model.layers.#.mlp.e_score_correction_bias"}};

constexpr TensorName kKimiDeltaTensors[] = {
    {"blk.#.ssm_conv1d_q", "model.layers.#.self_attn.q_conv1d"},
    {"blk.#.ssm_conv1d_k", "model.layers.#.self_attn.k_conv1d"},
    {"blk.#.ssm_conv1d_v", "model.layers.#.self_attn.v_conv1d"},
    {"blk.#.ssm_f_a", "model.layers.#.self_attn.f_a_proj"},
    {"blk.#.ssm_f_b", "model.layers.#.self_attn.f_b_proj"},
    {"blk.#.ssm_dt.bias", "model.layers.#.self_attn.dt_bias"},
    {"blk.#.ssm_a", "model.layers.#.self_attn.A_log"},
    {"blk.#.ssm_beta", "model.layers.#.self_attn.b_proj"},
    {"blk.#.ssm_g_a", "model.layers.#.self_attn.g_a_proj"},
    {"blk.#.ssm_g_b", "model.layers.#.self_attn.g_b_proj"},
    {"blk.#.ssm_norm", "model.layers.#.self_attn.o_norm"},
};

constexpr std::string_view kGating = "expert_gating_func";
constexpr int kSoftmaxGating = 1;
constexpr int kSigmoidGating = 2;

// The converter states 0 where a config leaves the number to its family, so the tensors tell.
int leading_dense_layers(Settings& file) {
  file.key("leading_dense_block_count");
  const int layers = file.layers();
  int layer = 0;
  while (layer < layers && !file.layer_has(layer, "ffn_gate_inp")) ++layer;
  return layer;
}

void add_shared_experts(Settings& file, Json& config) {
  if (file.number("expert_count", 0) != 0) add_experts(file, config);
  config["first_k_dense_replace"] = leading_dense_layers(file);
  config["moe_intermediate_size"] = file.number("expert_feed_forward_length");
  config["n_shared_experts"] = file.number("expert_shared_count", 0);
  const auto or_one = [&](std::string_view key) {
    return file.number(key, 0) == 0 ? 1 : file.number(key);
  };
  config["routed_scaling_factor"] = or_one("expert_weights_scale");
  config["n_group"] = or_one("expert_group_count");
  config["topk_group"] = or_one("expert_group_used_count");
  config["norm_topk_prob"] = file.flag("expert_weights_norm", false);
}

bool has_split_projections(Settings& file) {
  return !file.shape_in_some_layer("attn_k_b.weight").empty();
}

// Newer files give the sizes of the cache as those of a head, and a head's under other keys.
int head_size_of(Settings& file, const std::string& key) {
  return file.count(key + "_mla", file.count(key));
}

void add_latent_attention(Settings& file, Json& config) {
  const int rotary_size = file.count("rope.dimension_count");
  config["qk_rope_head_dim"] = rotary_size;
  config["qk_nope_head_dim"] = head_size_of(file, "attention.key_length") - rotary_size;
  config["v_head_dim"] = head_size_of(file, "attention.value_length");
  config["kv_lora_rank"] = file.count("attention.kv_lora_rank");
  const double query_rank = file.number("attention.q_lora_rank", 0);
  config["q_lora_rank"] = query_rank == 0 ? Json() : Json(query_rank);
  config["split_kv_b_proj"] = has_split_projections(file);
  config["attention_bias"] = !file.shape_in_some_layer("attn_kv_a_mqa.bias").empty();
  // Files keep a tenth of the second of these. The first equals it in every published model.
  const double mscale = 10 * file.number("rope.scaling.yarn_log_multiplier", 0);
  if (!config.contains("rope_scaling")) return;
  config["rope_scaling"]["mscale"] = config["rope_scaling"]["mscale_all_dim"] = mscale;
}

// Files of V2, V3, Kimi K2, GLM-4.7-Flash and Mistral Large 3 differ only in their settings.
void finish_deepseek(Settings& file, Json& config) {
  add_latent_attention(file, config);
  add_shared_experts(file, config);
  const std::string last_layer = "blk." + std::to_string(file.layers() - 1);
  config["mlp_bias"] =
      config["mlp_bias"] == true || !file.shape_of(last_layer + ".ffn_up_shexp.bias").empty();
  const bool has_bias = !file.shape_of(last_layer + ".exp_probs_b.bias").empty();
  const bool has_experts = file.layer_has(file.layers() - 1, "ffn_gate_inp");
  if (!has_experts) return static_cast<void>(file.key(kGating));
  if (file.number(kGating, 0) != 0)
    file.require(kGating, has_bias ? kSigmoidGating : kSoftmaxGating);
  if (has_bias) {
    config["model_type"] = "deepseek_v3";
  } else if (config["norm_topk_prob"] == true) {
    config["model_type"] = "mistral4";
    add_query_growth(file, config, file.number("attention.temperature_scale", 0));
  } else {
    config["topk_method"] = "group_limited_greedy";
  }
}

// The converter leaves out the growth of queries, so that of the published model stands in.
void finish_mistral4(Settings& file, Json& config) {
  add_latent_attention(file, config);
  add_shared_experts(file, config);
  add_query_growth(file, config, file.number("attention.temperature_scale", 0.1));
}

// Each head's matrix becomes a run of rows. Some files have kv_b_proj besides.
void undo_latent_attention(Settings& file, TensorEdits& tensors) {
  if (!has_split_projections(file)) return;
  const int plain_size =
      head_size_of(file, "attention.key_length") - file.count("rope.dimension_count");
  tensors.reshape("blk.#.attn_k_b", {-1, plain_size});
  tensors.reshape("blk.#.attn_v_b", {-1, file.count("attention.kv_lora_rank")});
  tensors.drop("blk.#.attn_kv_b");
}

void finish_glm(Settings& file, Json& config) {
  add_shared_experts(file, config);
  file.require(kGating, kSigmoidGating);
  config["use_qk_norm"] = !file.shape_of("blk.0.attn_q_norm.weight").empty();
}

void finish_minimax(Settings& file, Json& config) {
  add_experts(file, config);
  file.require(kGating, kSigmoidGating);
}

// Files do not say whether the routing weights add up to one. In the published model, they do.
void finish_kimi_linear(Settings& file, Json& config) {
  add_latent_attention(file, config);
  add_shared_experts(file, config);
  config["norm_topk_prob"] = file.flag("expert_weights_norm", true);
  file.require(kGating, kSigmoidGating);
  file.key("rope.freq_base");  // No layer has RoPE.
  add_layers_by_kv_heads(file, config, "linear_attention");
  config["linear_head_dim"] = file.number("kda.head_dim");
  config["linear_conv_kernel_dim"] = file.number("ssm.conv_kernel");
  const auto betas = file.shape_in_some_layer("ssm_beta.weight");
  if (!betas.empty()) config["linear_num_heads"] = betas[0];
}

void undo_kimi_linear(Settings& file, TensorEdits& tensors) {
  undo_latent_attention(file, tensors);
  undo_decay_rates(tensors);
  tensors.reshape("blk.#.ssm_conv1d_*", {-1, 1, file.count("ssm.conv_kernel")});
  for (const std::string& name : tensors.matching("blk.#.attn_qkv")) {
    const std::int64_t rows = tensors.rows_of(name) / 3;
    tensors.split(name, {{"blk.#.attn_q", rows}, {"blk.#.attn_k", rows}, {"blk.#.attn_v", rows}});
  }
}

// Returns how many tokens or blocks it picks. Its other settings cannot matter.
double read_indexer(Settings& file) {
  for (const char* key : {"head_count", "key_length", "local_blocks", "types"}) {
    file.key(std::string("attention.indexer.") + key);
  }
  return file.number("attention.indexer.top_k");
}

void drop_indexer(Settings& /*file*/, TensorEdits& tensors) { tensors.drop("blk.#.indexer.*"); }

void finish_v32(Settings& file, Json& config) {
  add_latent_attention(file, config);
  add_shared_experts(file, config);
  file.require(kGating, kSigmoidGating);
  config["index_topk"] = read_indexer(file);
}

void undo_v32(Settings& file, TensorEdits& tensors) {
  undo_latent_attention(file, tensors);
  drop_indexer(file, tensors);
}

void finish_minimax_m3(Settings& file, Json& config) {
  finish_minimax(file, config);
  file.require_true("expert_weights_norm");
  file.key("expert_shared_count");
  config["routed_scaling_factor"] = file.number("expert_weights_scale");
  for (const auto& [key, tensor] : {std::pair{"dense_intermediate_size", "ffn_up.weight"},
                                    {"intermediate_size", "ffn_up_exps.weight"},
                                    {"shared_intermediate_size", "ffn_up_shexp.weight"}}) {
    const std::vector<std::int64_t> shape = file.shape_in_some_layer(tensor);
    if (shape.size() >= 2) config[key] = shape[shape.size() - 2];
  }
  const double dense_layers = file.number("leading_dense_block_count", 0);
  for (int layer = 0, layers = file.layers(); layer < layers; ++layer) {
    config["mlp_layer_types"].push_back(layer < dense_layers ? "dense" : "sparse");
    config["layer_types"].push_back("indexed_attention");
  }
  config["index_topk_blocks"] = read_indexer(file);
  config["index_block_size"] = file.number("attention.indexer.block_size");
}

// clang-format off
constexpr Architecture kDeepSeekArchitectures[] = {
    {"deepseek", "deepseek", Rope::interleaved, kLlamaSettings,
     {kLlamaTensors, kMixtures, kSharedExperts}, add_shared_experts},
    {"deepseek2", "deepseek_v2", Rope::latent, kLlamaSettings,
     {kLlamaTensors, kLatentTensors, kMixtures, kSharedExperts}, finish_deepseek,
     undo_latent_attention},
    {"deepseek32", "deepseek_v32", Rope::latent, kLlamaSettings,
     {kLlamaTensors, kLatentTensors, kMixtures, kSharedExperts}, finish_v32, undo_v32},
    {"glm-dsa", "glm_moe_dsa", Rope::latent, kLlamaSettings,
     {kLlamaTensors, kLatentTensors, kMixtures, kSharedExperts}, finish_v32, undo_v32},
    {"glm4moe", "glm4_moe", Rope::partial, kLlamaSettings,
     {kLlamaTensors, kHeadNorms, kGlmNorm, kMixtures, kSharedExperts}, finish_glm},
    {"kimi-linear", "kimi_linear", Rope::none, kLlamaSettings,
     {kLlamaTensors, kLatentTensors, kMixtures, kSharedExperts, kKimiDeltaTensors},
     finish_kimi_linear, undo_kimi_linear},
    {"minimax-m2", "minimax_m2", Rope::partial, kLlamaSettings,
     {kLlamaTensors, kHeadNorms, kMixtures, kMiniMaxBias}, finish_minimax},
    {"minimax-m3", "minimax_m3_vl_text", Rope::partial, kLlamaSettings,
     {kLlamaTensors, kHeadNorms, kMixtures, kSharedExperts, kMiniMaxBias}, finish_minimax_m3,
     drop_indexer},
    {"mistral4", "mistral4", Rope::latent, kLlamaSettings,
     {kLlamaTensors, kLatentTensors, kMixtures, kSharedExperts}, finish_mistral4,
     undo_latent_attention},
};
// clang-format on

}  // namespace

std::span<const Architecture> deepseek_architectures() { return kDeepSeekArchitectures; }

}  // namespace plait::formats::gguf
