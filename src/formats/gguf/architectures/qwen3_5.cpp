// Qwen3.5 and Qwen3-Next, whose DeltaNet has the names of a state-space model's tensors.
#include <algorithm>

#include "base/json.h"
#include "formats/gguf/architectures/common.h"

namespace plait::formats::gguf {
namespace {

constexpr Setting kQwen35Settings[] = {
    {"context_length", "max_position_embeddings"},
    {"embedding_length", "hidden_size"},
    {"block_count", "num_hidden_layers"},
    {"attention.head_count", "num_attention_heads"},
    {"attention.layer_norm_rms_epsilon", "rms_norm_eps"},
    {"full_attention_interval", "full_attention_interval", false},
    {"ssm.conv_kernel", "linear_conv_kernel_dim"},
    {"ssm.group_count", "linear_num_key_heads"},
    {"ssm.state_size", "linear_key_head_dim"},
    {"ssm.time_step_rank", "linear_num_value_heads"},
};

constexpr TensorName kQwen35Tensors[] = {
    {"blk.#.post_attention_norm", "model.layers.#.post_attention_layernorm"},
    {"blk.#.attn_qkv", "model.layers.#.linear_attn.in_proj_qkv"},
    {"blk.#.attn_gate", "model.layers.#.linear_attn.in_proj_z"},
    {"blk.#.ssm_alpha", "model.layers.#.linear_attn.in_proj_a"},
    {"blk.#.ssm_beta", "model.layers.#.linear_attn.in_proj_b"},
    {"blk.#.ssm_conv1d", "model.layers.#.linear_attn.conv1d"},
    {"blk.#.ssm_dt.bias", "model.layers.#.linear_attn.dt_bias"},
    {"blk.#.ssm_a", "model.layers.#.linear_attn.A_log"},
    {"blk.#.ssm_norm", "model.layers.#.linear_attn.norm"},
    {"blk.#.ssm_out", "model.layers.#.linear_attn.out_proj"},
    // Its columns stay tiled. The name keeps an adapter from being applied in the wrong order.
    {"blk.#.tiled_out", "model.layers.#.linear_attn.tiled_out_proj"},
};

struct DeltaNetSizes {
  explicit DeltaNetSizes(Settings& file)
      : key_heads(file.count("ssm.group_count")),
        value_heads(file.count("ssm.time_step_rank")),
        served(std::max<std::int64_t>(value_heads / key_heads, 1)),
        keys(key_heads * file.count("ssm.state_size")),
        values(file.count("ssm.inner_size")) {}

  std::int64_t key_heads;
  std::int64_t value_heads;
  std::int64_t served;  // The value heads of each key head.
  std::int64_t keys;    // These two are widths.
  std::int64_t values;
};

void finish_delta_net(Settings& file, Json& config) {
  config["linear_value_head_dim"] =
      file.number("ssm.inner_size") / file.count("ssm.time_step_rank");
  for (const bool is_recurrent : file.layer_flags("attention.recurrent_layers")) {
    config["layer_types"].push_back(is_recurrent ? "linear_attention" : "full_attention");
  }
  add_mrope_sections(file, config);
  const double dense_size = file.number("feed_forward_length", 0);
  if (dense_size != 0) config["intermediate_size"] = dense_size;
  if (file.number("expert_count", 0) == 0) return;
  add_experts(file, config);
  config["moe_intermediate_size"] = file.number("expert_feed_forward_length");
  config["shared_expert_intermediate_size"] = file.number("expert_shared_feed_forward_length");
}

void finish_qwen35(Settings& file, Json& config) {
  finish_delta_net(file, config);
  config["linear_tiled_output"] = DeltaNetSizes(file).served > 1;
}

void finish_qwen3_next(Settings& file, Json& config) {
  finish_delta_net(file, config);
  config["linear_split_projections"] = true;
}

// Each head's queries are followed by its gate, as in transformers.
void undo_gated_attention(Settings& file, TensorEdits& tensors) {
  const std::int64_t heads = file.count("attention.head_count");
  const std::int64_t size = file.count("attention.key_length");
  const std::int64_t keys = size * file.count("attention.head_count_kv", static_cast<int>(heads));
  for (const std::string& name : tensors.matching("blk.#.attn_output.weight")) {
    tensors.split(
        LayerName(name).fill("blk.#.attn_qkv"),
        {{"blk.#.attn_q", 2 * heads * size}, {"blk.#.attn_k", keys}, {"blk.#.attn_v", keys}});
  }
  tensors.reorder_rows("blk.#.attn_q", 2 * heads * size, from_interleaved(heads, {size, size}));
}

void split_delta_net(const DeltaNetSizes& sizes, TensorEdits& tensors, std::string_view qkvz,
                     std::string_view beta_alpha) {
  tensors.split(
      qkvz, {{"blk.#.attn_qkv", 2 * sizes.keys + sizes.values}, {"blk.#.attn_gate", sizes.values}});
  tensors.split(beta_alpha,
                {{"blk.#.ssm_beta", sizes.value_heads}, {"blk.#.ssm_alpha", sizes.value_heads}});
}

void undo_filters_and_decays(const DeltaNetSizes& sizes, TensorEdits& tensors) {
  tensors.reshape("blk.#.ssm_conv1d.weight", {2 * sizes.keys + sizes.values, 1, -1});
  undo_decay_rates(tensors);
}

// The file has the first value head of every key head, then the second of each, and so on.
void undo_tiling(const DeltaNetSizes& sizes, TensorEdits& tensors) {
  const std::int64_t head = std::max<std::int64_t>(sizes.values / sizes.value_heads, 1);
  const auto reorder = [&](std::string_view pattern, std::int64_t first, std::int64_t size) {
    tensors.reorder_rows(pattern, first + sizes.value_heads * size, [=](std::int64_t row) {
      if (row < first) return row;
      const std::int64_t index = (row - first) / size;
      const std::int64_t tiled = index % sizes.served * sizes.key_heads + index / sizes.served;
      return row + (tiled - index) * size;
    });
  };
  reorder("blk.#.attn_qkv", 2 * sizes.keys, head);
  reorder("blk.#.ssm_conv1d", 2 * sizes.keys, head);
  reorder("blk.#.attn_gate", 0, head);
  for (const char* pattern : {"blk.#.ssm_alpha", "blk.#.ssm_beta", "blk.#.ssm_dt", "blk.#.ssm_a"}) {
    reorder(pattern, 0, 1);
  }
  for (const std::string& name : tensors.matching("blk.#.ssm_out.weight")) {
    tensors.add(LayerName(name).fill("blk.#.tiled_out.weight"), tensors.take(name));
  }
}

void undo_qwen35(Settings& file, TensorEdits& tensors) {
  const DeltaNetSizes sizes(file);
  undo_gated_attention(file, tensors);
  split_delta_net(sizes, tensors, "blk.#.attn_qkv_gate", "blk.#.ssm_beta_alpha");
  if (sizes.served > 1) undo_tiling(sizes, tensors);
  undo_filters_and_decays(sizes, tensors);
}

// ssm_ba is as transformers has it, and so is ssm_in, which the first files have.
void undo_qwen3_next(Settings& file, TensorEdits& tensors) {
  const DeltaNetSizes sizes(file);
  const std::int64_t key = sizes.keys / sizes.key_heads;
  const std::int64_t values = sizes.values / sizes.key_heads;
  undo_gated_attention(file, tensors);
  tensors.reorder_rows("blk.#.ssm_in", 2 * (sizes.keys + sizes.values),
                       from_interleaved(sizes.key_heads, {key, key, values, values}));
  tensors.reorder_rows("blk.#.ssm_ba", 2 * sizes.value_heads,
                       from_interleaved(sizes.key_heads, {sizes.served, sizes.served}));
  split_delta_net(sizes, tensors, "blk.#.ssm_in", "blk.#.ssm_ba");
  undo_filters_and_decays(sizes, tensors);
}

// clang-format off
constexpr Architecture kQwen35Architectures[] = {
    {"qwen35", "qwen3_5", Rope::partial, kQwen35Settings,
     {kLlamaTensors, kHeadNorms, kQwen35Tensors}, finish_qwen35, undo_qwen35},
    {"qwen35moe", "qwen3_5_moe", Rope::partial, kQwen35Settings,
     {kLlamaTensors, kHeadNorms, kMixtures, kQwen35Tensors}, finish_qwen35, undo_qwen35},
    {"qwen3next", "qwen3_next", Rope::partial, kQwen35Settings,
     {kLlamaTensors, kHeadNorms, kMixtures, kQwen35Tensors}, finish_qwen3_next, undo_qwen3_next},
};
// clang-format on

}  // namespace

std::span<const Architecture> qwen3_5_architectures() { return kQwen35Architectures; }

}  // namespace plait::formats::gguf
