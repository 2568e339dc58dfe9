// Llama 4 and Muse Glimmer.
#include "base/json.h"
#include "formats/gguf/architectures/common.h"

namespace plait::formats::gguf {
namespace {

constexpr TensorName kLlama4Tensors[] = {
    {"blk.#.ffn_gate", "model.layers.#.feed_forward.gate_proj"},
    {"blk.#.ffn_up", "model.layers.#.feed_forward.up_proj"},
    {"blk.#.ffn_down", "model.layers.#.feed_forward.down_proj"},
    {"blk.#.ffn_gate_inp", "model.layers.#.feed_forward.router"},
    {"blk.#.ffn_gate_exps", "model.layers.#.feed_forward.experts.gate_proj"},
    {"blk.#.ffn_up_exps", "model.layers.#.feed_forward.experts.up_proj"},
    {"blk.#.ffn_gate_up_exps", "model.layers.#.feed_forward.experts.gate_up_proj"},
    {"blk.#.ffn_down_exps", "model.layers.#.feed_forward.experts.down_proj"},
    {"blk.#.ffn_gate_shexp", "model.layers.#.feed_forward.shared_expert.gate_proj"},
    {"blk.#.ffn_up_shexp", "model.layers.#.feed_forward.shared_expert.up_proj"},
    {"blk.#.ffn_down_shexp", "model.layers.#.feed_forward.shared_expert.down_proj"},
};

constexpr TensorName kOutputGate[] = {{"blk.#.attn_gate", "model.layers.#.self_attn.gate_proj"}};

// Files keep neither the chunks' size, nor the queries' growth, nor whether there is a QK-norm. As
// in llama.cpp, they are those of the published models, of which Maverick alone has no norm.
void finish_llama4(Settings& file, Json& config) {
  constexpr int kMaverickExperts = 128;
  config["use_qk_norm"] = file.number("expert_count", 0) != kMaverickExperts;
  if (file.number("expert_count", 0) != 0) add_experts(file, config);
  config["intermediate_size_mlp"] = Json(config["intermediate_size"]);
  config["intermediate_size"] = file.number("expert_feed_forward_length");
  file.key("interleave_moe_layer_step");  // The tensors say it.
  config["moe_layers"] = Json::array();
  for (int layer = 0, layers = file.layers(); layer < layers; ++layer) {
    if (file.layer_has(layer, "ffn_gate_inp")) config["moe_layers"].push_back(layer);
  }
  for (const bool rotates : file.layer_flags("attention.rope_pattern")) {
    config["no_rope_layers"].push_back(rotates ? 1 : 0);
  }
  if (!file.has(kWindow)) return;
  file.require(kWindow, 0);
  config["attention_chunk_size"] = nullptr;
  if (!config.contains("no_rope_layers")) config["no_rope_layers"] = std::vector(file.layers(), 1);
}

void finish_glimmer(Settings& file, Json& config) {
  add_mixed_windows(file, config, file.number(kWindow), 4);
  file.require("rope.freq_base_swa", config["rope_theta"]);
  Json thetas;
  for (const Json& type : config["layer_types"]) thetas.push_back(type == "full_attention" ? 0 : 1);
  config["layer_rope_theta"] = std::move(thetas);
  config["qk_norm_gains"] = true;
  config["qk_scale_factor"] = 1;
  config["output_multiplier"] = file.number("logit_scale");
  config["final_logit_softcapping"] = file.number("final_logit_softcapping", 0);
}

// clang-format off
constexpr Architecture kMetaArchitectures[] = {
    {"llama4", "llama4_text", Rope::whole, kLlamaSettings, {kLlamaTensors, kLlama4Tensors},
     finish_llama4},
    {"muse-glimmer", "muse_glimmer_text", Rope::interleaved, kLlamaSettings,
     {kLlamaTensors, kHeadNorms, kNormsAfterBranches, kOutputGate}, finish_glimmer},
};
// clang-format on

}  // namespace

std::span<const Architecture> meta_architectures() { return kMetaArchitectures; }

}  // namespace plait::formats::gguf
