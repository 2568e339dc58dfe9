// Llama, and architectures that differ from it in a few settings.
#include "base/json.h"
#include "formats/gguf/architectures/common.h"

namespace plait::formats::gguf {
namespace {

constexpr TensorName kStackedProjections[] = {
    {"blk.#.attn_qkv", "model.layers.#.self_attn.qkv_proj"},
    {"blk.#.ffn_up", "model.layers.#.mlp.gate_up_proj"},
};

constexpr TensorName kGraniteSharedMlp[] = {
    {"blk.#.ffn_gate_shexp", "model.layers.#.shared_mlp.gate_proj"},
    {"blk.#.ffn_up_shexp", "model.layers.#.shared_mlp.up_proj"},
    {"blk.#.ffn_down_shexp", "model.layers.#.shared_mlp.down_proj"},
};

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

void finish_granite(Settings& file, Json& config) {
  file.require_true("rope.scaling.finetuned");  // Granite's switch for RoPE as a whole.
  add_granite_multipliers(file, config);
  // Granite 4 is stored in this way if it has no Mamba layer. Its only MLP is the shared one.
  if (!file.has("ssm.conv_kernel")) return;
  for (const char* key :
       {"ssm.group_count", "ssm.inner_size", "ssm.state_size", "ssm.time_step_rank"}) {
    file.key(key);
  }
  if (file.number("expert_count", 0) != 0) return;
  config["intermediate_size"] =
      file.number("expert_shared_feed_forward_length", file.number("feed_forward_length"));
}

void finish_granite_moe(Settings& file, Json& config) {
  finish_granite(file, config);
  if (file.number("expert_count") == 0) {
    config["model_type"] = "granite";
    return;
  }
  add_experts(file, config);
  config["shared_intermediate_size"] = file.number("expert_shared_feed_forward_length", 0);
  if (config["shared_intermediate_size"] != 0) config["model_type"] = "granitemoeshared";
}

// Mistral Small 3 is stored in this way too.
void finish_mistral3(Settings& file, Json& config) {
  add_query_growth(file, config, file.number("attention.temperature_scale", 0));
  config["rope_scaling"]["mscale"] = 1;
  config["rope_scaling"]["mscale_all_dim"] = file.number("rope.scaling.yarn_log_multiplier", 0);
}

// With a window it is OLMo 3, whose layers differ in their RoPE too.
void finish_olmo2(Settings& file, Json& /*config*/) { file.require(kWindow, 0); }

void finish_phi3(Settings& file, Json& config) {
  if (file.number(kWindow, 0) != 0) config["sliding_window"] = file.number(kWindow);
}

void finish_smollm3(Settings& file, Json& config) {
  for (const bool rotates : file.layer_flags("attention.rope_pattern")) {
    config["no_rope_layers"].push_back(rotates ? 1 : 0);
  }
}

// clang-format off
constexpr Architecture kLlamaArchitectures[] = {
    {"granite", "granite", Rope::interleaved, kLlamaSettings, {kLlamaTensors}, finish_granite},
    {"granitemoe", "granitemoe", Rope::interleaved, kLlamaSettings,
     {kLlamaTensors, kMixtures, kGraniteSharedMlp}, finish_granite_moe},
    {"llama", "llama", Rope::interleaved, kLlamaSettings, {kLlamaTensors, kMixtures}, finish_llama},
    {"mistral3", "ministral3", Rope::interleaved, kLlamaSettings, {kLlamaTensors}, finish_mistral3},
    {"olmo2", "olmo2", Rope::whole, kLlamaSettings,
     {kLlamaTensors, kHeadNorms, kNormsAfterBranches}, finish_olmo2},
    {"olmoe", "olmoe", Rope::whole, kLlamaSettings, {kLlamaTensors, kHeadNorms, kMixtures},
     add_experts},
    {"phi3", "phi3", Rope::partial, kLlamaSettings, {kLlamaTensors, kStackedProjections},
     finish_phi3},
    {"smollm3", "smollm3", Rope::interleaved, kLlamaSettings, {kLlamaTensors}, finish_smollm3},
};
// clang-format on

}  // namespace

std::span<const Architecture> llama_architectures() { return kLlamaArchitectures; }

}  // namespace plait::formats::gguf
