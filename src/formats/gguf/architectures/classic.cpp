// Dense models of 2023 and 2024, from Baichuan to StarCoder2.
#include <cmath>

#include "base/json.h"
#include "formats/gguf/architectures/common.h"

namespace plait::formats::gguf {
namespace {

constexpr Setting kClassicSizes[] = {
    {"context_length", "max_position_embeddings"},   {"embedding_length", "hidden_size"},
    {"feed_forward_length", "intermediate_size"},    {"block_count", "num_hidden_layers"},
    {"attention.head_count", "num_attention_heads"},
};

constexpr TensorName kBaichuanTensors[] = {{"output.inverse_norms", "lm_head.inverse_norms"}};

constexpr TensorName kChatGlmTensors[] = {{"blk.#.ffn_up", "model.layers.#.mlp.gate_up_proj"}};

constexpr TensorName kPhi2Tensors[] = {
    {"blk.#.attn_output", "model.layers.#.self_attn.dense"},
    {"blk.#.ffn_up", "model.layers.#.mlp.fc1"},
    {"blk.#.ffn_down", "model.layers.#.mlp.fc2"},
    {"output_norm", "model.final_layernorm"},
};

constexpr TensorName kFirstQwenTensors[] = {
    {"blk.#.ffn_gate", "transformer.h.#.mlp.w2"},
    {"blk.#.ffn_up", "transformer.h.#.mlp.w1"},
};

constexpr TensorName kStableLmTensors[] = {
    {"blk.#.attn_q_norm", "model.layers.#.self_attn.q_layernorm"},
    {"blk.#.attn_k_norm", "model.layers.#.self_attn.k_layernorm"},
};

constexpr TensorName kStarCoder2Tensors[] = {
    {"blk.#.ffn_up", "model.layers.#.mlp.c_fc"},
    {"blk.#.ffn_down", "model.layers.#.mlp.c_proj"},
};

constexpr std::string_view kLayerNormEpsilon = "attention.layer_norm_epsilon";

// Gives 0 if the first layer has no such matrix.
std::int64_t outputs_of(const Settings& file, const std::string& module) {
  const std::vector<std::int64_t> shape = file.shape_of("blk.0." + module + ".weight");
  return shape.empty() ? 0 : shape[0];
}

// As in llama.cpp, the model with 40 layers is the one with ALiBi.
void finish_baichuan(Settings& file, Json& config) {
  config["split_w_pack"] = true;
  if (file.layers() != 40) return;
  config["model_max_length"] = file.number("context_length");
  config.erase("max_position_embeddings");
}

void undo_baichuan(Settings& /*file*/, TensorEdits& tensors) {
  for (const std::string& name : tensors.matching("output.weight")) {
    const TensorPointer lm_head = tensors.take(name);
    tensors.add(name, lm_head);
    tensors.add("output.inverse_norms", view_inverse_norms(lm_head));
  }
}

void finish_command_r(Settings& file, Json& config) {
  config["layer_norm_eps"] = file.number(kLayerNormEpsilon);
  config["logit_scale"] = file.number("logit_scale", 1);
  config["use_qk_norm"] = outputs_of(file, "attn_q_norm") > 0;
}

// The first files have none of the factors, and those of the first model stand in.
void finish_minicpm(Settings& file, Json& config) {
  const double root = std::sqrt(file.layers());
  const double width = file.number("embedding_length");
  config["scale_emb"] = file.number("embedding_scale", 12);
  config["scale_depth"] = file.number("residual_scale", 1.4 / root) * root;
  config["dim_model_base"] = width / file.number("logit_scale", width / 256);
  if (file.number("expert_count", 0) != 0) add_experts(file, config);
}

// Their converters interleave the rows of queries and keys, but not the biases.
void keep_order_of_biases(Settings& file, TensorEdits& tensors) {
  const std::int64_t half =
      file.count("attention.key_length",
                 file.count("embedding_length") / file.count("attention.head_count")) /
      2;
  for (const char* pattern : {"blk.#.attn_q.bias", "blk.#.attn_k.bias"}) {
    for (const std::string& name : tensors.matching(pattern)) {
      if (half == 0 || tensors.rows_of(name) % (2 * half) != 0) continue;  // It will be refused.
      tensors.reorder_rows(name, tensors.rows_of(name), [=](std::int64_t row) {
        const std::int64_t within = row % (2 * half);
        return row - within + within % 2 * half + within / 2;
      });
    }
  }
}

void finish_nemotron(Settings& file, Json& config) {
  config["norm_eps"] = file.number(kLayerNormEpsilon);
}

void finish_olmo(Settings& file, Json& config) {
  const double limit = file.number("attention.clamp_kqv", 0);
  if (limit != 0) config["clip_qkv"] = limit;
}

void finish_orion(Settings& file, Json& config) {
  config["rms_norm_eps"] = file.number(kLayerNormEpsilon);
}

// The converter states the sizes that the published models have, whatever the config says.
void finish_phi2(Settings& file, Json& config) {
  config["layer_norm_eps"] = file.number(kLayerNormEpsilon);
  config["intermediate_size"] = outputs_of(file, "ffn_up");
  if (const std::int64_t keys = outputs_of(file, "attn_k"); keys > 0) {
    config["num_key_value_heads"] = static_cast<double>(keys) / config["head_dim"].get<double>();
  }
}

void finish_first_qwen(Settings& file, Json& config) {
  config["rms_norm_eps"] =
      file.number("attention.layer_norm_rms_epsilon", file.number(kLayerNormEpsilon, 1e-6));
  config["intermediate_size"] = 2 * outputs_of(file, "ffn_up");
  config["rotary_emb_base"] = file.number("rope.freq_base", 10000);
  config["rotary_pct"] = Json(config["partial_rotary_factor"]);
}

// Its use_parallel_residual is true wherever the config lacks the key.
void finish_stablelm(Settings& file, Json& config) {
  config["layer_norm_eps"] = file.number(kLayerNormEpsilon);
  config["use_qkv_bias"] = Json(config["attention_bias"]);
  config["qk_layernorm"] = outputs_of(file, "attn_q_norm") > 0;
  config["use_parallel_residual"] = outputs_of(file, "ffn_norm") == 0;
}

bool has_one_kv_head(Settings& file) {
  return outputs_of(file, "attn_qkv") != 3 * std::int64_t{file.count("embedding_length")};
}

void finish_starcoder(Settings& file, Json& config) {
  config["layer_norm_epsilon"] = file.number(kLayerNormEpsilon);
  config["intermediate_size"] = outputs_of(file, "ffn_up");
  config["multi_query"] = has_one_kv_head(file);
}

// Unlike GPT-NeoX's converter, this one leaves each head's query, key and value together.
void undo_starcoder(Settings& file, TensorEdits& tensors) {
  const std::int64_t width = file.count("embedding_length");
  const std::int64_t heads = file.count("attention.head_count");
  if (has_one_kv_head(file) || width % heads != 0) return;
  const std::int64_t size = width / heads;
  tensors.reorder_rows("blk.#.attn_qkv", 3 * width, from_interleaved(heads, {size, size, size}));
}

void finish_starcoder2(Settings& file, Json& config) {
  config["norm_epsilon"] = file.number(kLayerNormEpsilon);
  config["use_bias"] = Json(config["attention_bias"]);
  if (file.number(kWindow, 0) != 0) config["sliding_window"] = file.number(kWindow);
}

// clang-format off
constexpr Architecture kClassicArchitectures[] = {
    {"baichuan", "baichuan", Rope::interleaved, kLlamaSettings, {kLlamaTensors, kBaichuanTensors},
     finish_baichuan, undo_baichuan},
    {"chatglm", "glm", Rope::partial, kLlamaSettings, {kLlamaTensors, kChatGlmTensors}},
    {"command-r", "cohere", Rope::whole, kClassicSizes, {kLlamaTensors, kHeadNorms},
     finish_command_r},
    {"internlm2", "llama", Rope::interleaved, kLlamaSettings, {kLlamaTensors}},
    {"minicpm", "minicpm", Rope::interleaved, kLlamaSettings, {kLlamaTensors, kMixtures},
     finish_minicpm, keep_order_of_biases},
    {"nemotron", "nemotron", Rope::partial, kClassicSizes, {kLlamaTensors}, finish_nemotron},
    {"olmo", "olmo", Rope::interleaved, kClassicSizes, {kLlamaTensors}, finish_olmo,
     keep_order_of_biases},
    {"orion", "orion", Rope::whole, kClassicSizes, {kLlamaTensors}, finish_orion},
    {"phi2", "phi", Rope::partial, kClassicSizes, {kLlamaTensors, kPhi2Tensors}, finish_phi2},
    {"qwen", "qwen", Rope::partial, kClassicSizes, {kGpt2Tensors, kFirstQwenTensors},
     finish_first_qwen},
    {"stablelm", "stablelm", Rope::partial, kClassicSizes, {kLlamaTensors, kStableLmTensors},
     finish_stablelm},
    {"starcoder", "gpt_bigcode", Rope::none, kClassicSizes, {kGpt2Tensors}, finish_starcoder,
     undo_starcoder},
    {"starcoder2", "starcoder2", Rope::whole, kClassicSizes, {kLlamaTensors, kStarCoder2Tensors},
     finish_starcoder2},
};
// clang-format on

}  // namespace

std::span<const Architecture> classic_architectures() { return kClassicArchitectures; }

}  // namespace plait::formats::gguf
