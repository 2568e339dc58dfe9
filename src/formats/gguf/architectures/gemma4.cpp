// Gemma 4, whose sliding and full layers have heads of their own.
#include <algorithm>

#include "base/error.h"
#include "base/json.h"
#include "formats/gguf/architectures/common.h"
#include "formats/gguf/model.h"

namespace plait::formats::gguf {
namespace {

constexpr Setting kGemma4Settings[] = {
    {"context_length", "max_position_embeddings"},
    {"embedding_length", "hidden_size"},
    {"block_count", "num_hidden_layers"},
    {"attention.head_count", "num_attention_heads"},
    {"attention.layer_norm_rms_epsilon", "rms_norm_eps"},
    {"attention.key_length_swa", "head_dim"},
    {"attention.shared_kv_layers", "num_kv_shared_layers", false},
    {"embedding_length_per_layer_input", "hidden_size_per_layer_input"},
};

constexpr TensorName kGemma4Tensors[] = {
    {"blk.#.layer_output_scale.weight", "model.layers.#.layer_scalar"},
    {"per_layer_token_embd", "model.embed_tokens_per_layer"},
    {"per_layer_model_proj", "model.per_layer_model_projection"},
    {"per_layer_proj_norm", "model.per_layer_projection_norm"},
    {"blk.#.inp_gate", "model.layers.#.per_layer_input_gate"},
    {"blk.#.proj", "model.layers.#.per_layer_projection"},
    {"blk.#.post_norm", "model.layers.#.post_per_layer_input_norm"},
    {"blk.#.ffn_gate_inp", "model.layers.#.router.proj"},
    {"blk.#.ffn_gate_inp.scale", "model.layers.#.router.scale"},
    {"blk.#.ffn_down_exps.scale", "model.layers.#.router.per_expert_scale"},
    {"blk.#.ffn_gate_exps", "model.layers.#.experts.gate_proj"},
    {"blk.#.ffn_up_exps", "model.layers.#.experts.up_proj"},
    {"blk.#.ffn_gate_up_exps", "model.layers.#.experts.gate_up_proj"},
    {"blk.#.ffn_down_exps", "model.layers.#.experts.down_proj"},
    {"blk.#.pre_ffw_norm_2", "model.layers.#.pre_feedforward_layernorm_2"},
    {"blk.#.post_ffw_norm_1", "model.layers.#.post_feedforward_layernorm_1"},
    {"blk.#.post_ffw_norm_2", "model.layers.#.post_feedforward_layernorm_2"},
};

struct Gemma4Heads {
  bool slides;
  int size;
  int kv_heads;
};

std::vector<Gemma4Heads> read_gemma4_heads(Settings& file) {
  const int sliding = file.count("attention.key_length_swa");
  const int full = file.count("attention.key_length");
  file.require("attention.value_length_swa", sliding);
  file.require("rope.dimension_count_swa", sliding);
  file.require("attention.value_length", full);
  file.require("rope.dimension_count", full);
  Json windows;
  add_mixed_windows(file, windows, 1, 6);
  const std::vector<double> counts = file.layer_numbers("attention.head_count_kv");
  std::vector<Gemma4Heads> layers;
  for (const Json& type : windows["layer_types"]) {
    const bool slides = type == "sliding_attention";
    const double count =
        counts.empty() ? file.count("attention.head_count") : counts[layers.size()];
    // The family refuses what is out of range.
    layers.push_back({slides, slides ? sliding : full,
                      count >= 0 && count <= 1 << 16 ? static_cast<int>(count) : 0});
  }
  return layers;
}

double read_turning_fraction(Settings& file) {
  const std::vector<float> divisors = file.factors(kRopeDivisors);
  const std::optional<double> fraction = turning_fraction(divisors);
  if (!fraction || 2 * std::ssize(divisors) != file.count("attention.key_length")) {
    fail(
        "This Gemma 4 file's {} is not as llama.cpp's converter writes it. Convert the model "
        "again, or name the Hugging Face model.",
        kRopeDivisors);
  }
  return *fraction;
}

void add_gemma4_mlp(Settings& file, Json& config) {
  const std::vector<double> sizes = file.layer_numbers("feed_forward_length");
  config["intermediate_size"] = sizes.empty() ? file.number("feed_forward_length") : sizes.front();
  config["use_double_wide_mlp"] = !sizes.empty() && sizes.back() != sizes.front();
  if (file.shape_of("blk.0.ffn_gate_inp.weight").empty()) {
    file.key("expert_count");  // The converter copies it even if there are none.
    config["num_experts"] = nullptr;
    return;
  }
  config["enable_moe_block"] = true;
  config["num_experts"] = file.count("expert_count");
  config["top_k_experts"] = file.count("expert_used_count");
  config["moe_intermediate_size"] = file.number("expert_feed_forward_length");
}

void finish_gemma4(Settings& file, Json& config) {
  add_mixed_windows(file, config, file.number(kWindow), 6);
  const std::vector<Gemma4Heads> layers = read_gemma4_heads(file);
  for (size_t layer = 0; layer < layers.size(); ++layer) {
    config["per_layer_config"][std::to_string(layer)] = {
        {"head_dim", layers[layer].size}, {"num_key_value_heads", layers[layer].kv_heads}};
  }
  const auto first_full = std::ranges::find(layers, false, &Gemma4Heads::slides) - layers.begin();
  const auto has = [&](const char* module) {
    return file.layer_has(static_cast<int>(first_full), module);
  };
  config["attention_k_eq_v"] = !has("attn_v") && !has("attn_qkv");
  config["rope_parameters"] = {
      {"sliding_attention", {{"rope_theta", file.number("rope.freq_base_swa", 1e4)}}},
      {"full_attention",
       {{"rope_type", "proportional"},
        {"rope_theta", file.number("rope.freq_base", 1e6)},
        {"partial_rotary_factor", read_turning_fraction(file)}}}};
  add_gemma4_mlp(file, config);
  if (const auto table = file.shape_of("per_layer_token_embd.weight"); !table.empty()) {
    config["vocab_size_per_layer_input"] = table[0];
  }
  const double cap = file.number("final_logit_softcapping", 0);
  if (cap != 0) config["final_logit_softcapping"] = cap;
}

void undo_gemma4(Settings& file, TensorEdits& tensors) {
  tensors.drop(kRopeDivisors);
  const std::vector<Gemma4Heads> layers = read_gemma4_heads(file);
  const std::int64_t heads = file.count("attention.head_count");
  for (const std::string& name : tensors.matching("blk.#.attn_qkv")) {
    const auto layer = static_cast<size_t>(LayerName(name).layer);
    const Gemma4Heads& own = layers[std::min(layer, layers.size() - 1)];
    const std::int64_t keys = std::int64_t{own.kv_heads} * own.size;
    tensors.split(
        name, {{"blk.#.attn_q", heads * own.size}, {"blk.#.attn_k", keys}, {"blk.#.attn_v", keys}});
  }
}

constexpr Architecture kGemma4Architectures[] = {
    {"gemma4",
     "gemma4_text",
     Rope::none,
     kGemma4Settings,
     {kLlamaTensors, kHeadNorms, kNormsAfterBranches, kGemma4Tensors},
     finish_gemma4,
     undo_gemma4},
};

}  // namespace

std::span<const Architecture> gemma4_architectures() { return kGemma4Architectures; }

}  // namespace plait::formats::gguf
