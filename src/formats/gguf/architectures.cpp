#include "formats/gguf/architectures.h"

#include <cmath>

#include "base/json.h"

namespace plait::formats::gguf {
namespace {

constexpr Setting kLlamaSettings[] = {
    {"context_length", "max_position_embeddings"},
    {"embedding_length", "hidden_size"},
    {"feed_forward_length", "intermediate_size"},
    {"block_count", "num_hidden_layers"},
    {"attention.head_count", "num_attention_heads"},
    {"attention.layer_norm_rms_epsilon", "rms_norm_eps"},
};

constexpr TensorName kLlamaTensors[] = {
    {"token_embd", "model.embed_tokens"},
    {"blk.#.attn_norm", "model.layers.#.input_layernorm"},
    {"blk.#.attn_q", "model.layers.#.self_attn.q_proj"},
    {"blk.#.attn_k", "model.layers.#.self_attn.k_proj"},
    {"blk.#.attn_v", "model.layers.#.self_attn.v_proj"},
    {"blk.#.attn_output", "model.layers.#.self_attn.o_proj"},
    {"blk.#.ffn_norm", "model.layers.#.post_attention_layernorm"},
    {"blk.#.ffn_gate", "model.layers.#.mlp.gate_proj"},
    {"blk.#.ffn_up", "model.layers.#.mlp.up_proj"},
    {"blk.#.ffn_down", "model.layers.#.mlp.down_proj"},
    {"output_norm", "model.norm"},
    {"output", "lm_head"},
};

constexpr Setting kGpt2Settings[] = {
    {"context_length", "n_positions"},  {"embedding_length", "n_embd"},
    {"feed_forward_length", "n_inner"}, {"block_count", "n_layer"},
    {"attention.head_count", "n_head"}, {"attention.layer_norm_epsilon", "layer_norm_epsilon"},
};

constexpr TensorName kGpt2Tensors[] = {
    {"token_embd", "transformer.wte"},
    {"position_embd", "transformer.wpe"},
    {"blk.#.attn_norm", "transformer.h.#.ln_1"},
    {"blk.#.attn_qkv", "transformer.h.#.attn.c_attn"},
    {"blk.#.attn_output", "transformer.h.#.attn.c_proj"},
    {"blk.#.ffn_norm", "transformer.h.#.ln_2"},
    {"blk.#.ffn_up", "transformer.h.#.mlp.c_fc"},
    {"blk.#.ffn_down", "transformer.h.#.mlp.c_proj"},
    {"output_norm", "transformer.ln_f"},
    {"output", "lm_head"},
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

constexpr TensorName kHeadNorms[] = {
    {"blk.#.attn_q_norm", "model.layers.#.self_attn.q_norm"},
    {"blk.#.attn_k_norm", "model.layers.#.self_attn.k_norm"},
};

constexpr TensorName kNormsAfterBranches[] = {
    {"blk.#.attn_q_norm", "model.layers.#.self_attn.q_norm"},
    {"blk.#.attn_k_norm", "model.layers.#.self_attn.k_norm"},
    {"blk.#.post_attention_norm", "model.layers.#.post_attention_layernorm"},
    {"blk.#.ffn_norm", "model.layers.#.pre_feedforward_layernorm"},
    {"blk.#.post_ffw_norm", "model.layers.#.post_feedforward_layernorm"},
};

constexpr TensorName kStackedProjections[] = {
    {"blk.#.attn_qkv", "model.layers.#.self_attn.qkv_proj"},
    {"blk.#.ffn_up", "model.layers.#.mlp.gate_up_proj"},
};

// unstack_experts() takes the stacks apart.
constexpr TensorName kMixtures[] = {
    {"blk.#.attn_q_norm", "model.layers.#.self_attn.q_norm"},
    {"blk.#.attn_k_norm", "model.layers.#.self_attn.k_norm"},
    {"blk.#.ffn_gate_inp", "model.layers.#.mlp.gate"},
    {"blk.#.ffn_gate_exps", "model.layers.#.mlp.experts.gate_proj"},
    {"blk.#.ffn_up_exps", "model.layers.#.mlp.experts.up_proj"},
    {"blk.#.ffn_gate_up_exps", "model.layers.#.mlp.experts.gate_up_proj"},
    {"blk.#.ffn_down_exps", "model.layers.#.mlp.experts.down_proj"},
    {"blk.#.ffn_gate_inp_shexp", "model.layers.#.mlp.shared_expert_gate"},
    {"blk.#.ffn_gate_shexp", "model.layers.#.mlp.shared_expert.gate_proj"},
    {"blk.#.ffn_up_shexp", "model.layers.#.mlp.shared_expert.up_proj"},
    {"blk.#.ffn_down_shexp", "model.layers.#.mlp.shared_expert.down_proj"},
};

constexpr TensorName kGptOssTensors[] = {
    {"blk.#.attn_sinks", "model.layers.#.self_attn.sinks"},
    {"blk.#.post_attention_norm", "model.layers.#.post_attention_layernorm"},
    {"blk.#.ffn_gate_inp", "model.layers.#.mlp.router"},
    {"blk.#.ffn_gate_exps", "model.layers.#.mlp.experts.gate_proj"},
    {"blk.#.ffn_up_exps", "model.layers.#.mlp.experts.up_proj"},
    {"blk.#.ffn_down_exps", "model.layers.#.mlp.experts.down_proj"},
};

constexpr Setting kExpertSizes[] = {
    {"expert_feed_forward_length", "moe_intermediate_size", false},
    {"expert_shared_feed_forward_length", "shared_expert_intermediate_size", false},
};

constexpr std::string_view kWindow = "attention.sliding_window";

void add_experts(Settings& file, Json& config) {
  config["num_experts"] = file.count("expert_count");
  config["num_experts_per_tok"] = file.count("expert_used_count");
}

// Mistral and Mixtral have no architecture of their own.
void finish_llama(Settings& file, Json& config) {
  if (file.number(kWindow, 0) != 0) {
    config["model_type"] = "mistral";
    config["sliding_window"] = file.number(kWindow);
  }
  if (file.number("expert_count", 0) != 0) {
    config["model_type"] = "mixtral";
    add_experts(file, config);
  }
}

// The pattern is a flag for each layer, or a period whose last layer has full attention.
void add_mixed_windows(Settings& file, Json& config, double window, int usual_period) {
  constexpr std::string_view kPattern = "attention.sliding_window_pattern";
  const auto slides = file.is_list(kPattern) ? file.layer_flags(kPattern) : std::vector<bool>();
  const int period = slides.empty() ? file.count(kPattern, usual_period) : 1;
  for (int layer = 0, layers = file.count("block_count"); layer < layers; ++layer) {
    const bool sliding = slides.empty() ? (layer + 1) % period != 0 : slides[layer];
    config["layer_types"].push_back(sliding && window != 0 ? "sliding_attention"
                                                           : "full_attention");
  }
  if (window != 0) config["sliding_window"] = window;
}

// Files do not say what the scores are divided by. It is the root of the head size except in the
// 27B models, which are known by their depth.
void add_gemma_score_scale(Settings& file, Json& config, int layers_of_27b) {
  config["query_pre_attn_scalar"] =
      file.count("block_count") == layers_of_27b
          ? Json(file.number("embedding_length") / file.count("attention.head_count"))
          : config["head_dim"];
}

void finish_gemma2(Settings& file, Json& config) {
  add_mixed_windows(file, config, file.number(kWindow, 4096), 2);
  add_gemma_score_scale(file, config, 46);
  config["attn_logit_softcapping"] = file.number("attn_logit_softcapping", 50);
  config["final_logit_softcapping"] = file.number("final_logit_softcapping", 30);
}

void finish_gemma3(Settings& file, Json& config) {
  add_mixed_windows(file, config, file.number(kWindow, 0), 6);
  add_gemma_score_scale(file, config, 62);
  // Ollama's files have their own names for the two bases.
  config["rope_theta"] = file.number("rope.global.freq_base", config["rope_theta"].get<double>());
  config["rope_local_base_freq"] =
      file.number("rope.freq_base_swa", file.number("rope.local.freq_base", 10000));
  const double cap = file.number("final_logit_softcapping", 0);
  if (cap != 0) config["final_logit_softcapping"] = cap;
}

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

void finish_granite(Settings& file, Json& config) {
  file.require_true("rope.scaling.finetuned");  // Granite's switch for RoPE as a whole.
  const auto factor = [&](std::string_view key, double unset) {
    return file.number(key, 0) == 0 ? unset : file.number(key);
  };
  config["embedding_multiplier"] = factor("embedding_scale", 1);
  config["attention_multiplier"] =
      factor("attention.scale", 1 / std::sqrt(config["head_dim"].get<double>()));
  config["residual_multiplier"] = factor("residual_scale", 1);
  config["logits_scaling"] = factor("logit_scale", 1);
}

// With a window it is OLMo 3, whose layers differ in their RoPE too.
void finish_olmo2(Settings& file, Json& /*config*/) { file.require(kWindow, 0); }

void finish_phi3(Settings& file, Json& config) {
  if (file.number(kWindow, 0) != 0) config["sliding_window"] = file.number(kWindow);
}

// Files do not say whether the routing weights add up to one. From Qwen3 on, they do.
void finish_qwen_moe(Settings& file, Json& config) {
  add_experts(file, config);
  file.copy(kExpertSizes, config);
  config["norm_topk_prob"] = config["model_type"] != "qwen2_moe";
}

void finish_smollm3(Settings& file, Json& config) {
  for (const bool rotates : file.layer_flags("attention.rope_pattern")) {
    config["no_rope_layers"].push_back(rotates ? 1 : 0);
  }
}

using Rope = Architecture::Rope;

constexpr Architecture kArchitectures[] = {
    {"gemma", "gemma", Rope::whole, kLlamaSettings, kLlamaTensors},
    {"gemma2", "gemma2", Rope::whole, kLlamaSettings, kLlamaTensors, kNormsAfterBranches,
     finish_gemma2},
    {"gemma3", "gemma3", Rope::whole, kLlamaSettings, kLlamaTensors, kNormsAfterBranches,
     finish_gemma3},
    {"gpt-oss", "gpt_oss", Rope::whole, kLlamaSettings, kLlamaTensors, kGptOssTensors,
     finish_gpt_oss},
    {"gpt2", "gpt2", Rope::none, kGpt2Settings, kGpt2Tensors},
    {"gptneox", "gpt_neox", Rope::partial, kNeoxSettings, kNeoxTensors, {}, finish_gpt_neox},
    {"granite", "granite", Rope::interleaved, kLlamaSettings, kLlamaTensors, {}, finish_granite},
    {"llama", "llama", Rope::interleaved, kLlamaSettings, kLlamaTensors, kMixtures, finish_llama},
    {"olmo2", "olmo2", Rope::whole, kLlamaSettings, kLlamaTensors, kNormsAfterBranches,
     finish_olmo2},
    {"phi3", "phi3", Rope::partial, kLlamaSettings, kLlamaTensors, kStackedProjections,
     finish_phi3},
    {"qwen2", "qwen2", Rope::whole, kLlamaSettings, kLlamaTensors},
    {"qwen2moe", "qwen2_moe", Rope::whole, kLlamaSettings, kLlamaTensors, kMixtures,
     finish_qwen_moe},
    {"qwen3", "qwen3", Rope::whole, kLlamaSettings, kLlamaTensors, kHeadNorms},
    {"qwen3moe", "qwen3_moe", Rope::whole, kLlamaSettings, kLlamaTensors, kMixtures,
     finish_qwen_moe},
    {"smollm3", "smollm3", Rope::interleaved, kLlamaSettings, kLlamaTensors, {}, finish_smollm3},
};

}  // namespace

const Architecture& find_architecture(const Config& metadata) {
  const std::string name = metadata.text("general.architecture");
  std::string known;
  for (const Architecture& architecture : kArchitectures) {
    if (architecture.name == name) return architecture;
    known.append(known.empty() ? "" : ", ").append(architecture.name);
  }
  metadata.unsupported("general.architecture", known);
}

}  // namespace plait::formats::gguf
