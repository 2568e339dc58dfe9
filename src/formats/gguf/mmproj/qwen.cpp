// The towers of Qwen2-VL, Qwen2.5-VL and Qwen3-VL. Qwen3.5's is stored as the last is.
#include <fmt/core.h>

#include "base/json.h"
#include "formats/gguf/architectures/common.h"
#include "formats/gguf/mmproj/projector.h"
#include "formats/raw_tensor.h"
#include "formats/vision/tower_files.h"

namespace plait::formats::gguf {
namespace {

constexpr TensorName kQwenTowerTensors[] = {
    {"v.patch_embd", "visual.patch_embed.proj"},
    {"v.blk.#.ln1", "visual.blocks.#.norm1"},
    {"v.blk.#.attn_qkv", "visual.blocks.#.attn.qkv"},
    {"v.blk.#.attn_q", "visual.blocks.#.attn.q_proj"},
    {"v.blk.#.attn_k", "visual.blocks.#.attn.k_proj"},
    {"v.blk.#.attn_v", "visual.blocks.#.attn.v_proj"},
    {"v.blk.#.attn_out", "visual.blocks.#.attn.proj"},
    {"v.blk.#.ln2", "visual.blocks.#.norm2"},
};

constexpr TensorName kQwen2VlTensors[] = {
    {"v.blk.#.ffn_up", "visual.blocks.#.mlp.fc1"},
    {"v.blk.#.ffn_down", "visual.blocks.#.mlp.fc2"},
    {"v.post_ln", "visual.merger.ln_q"},
    {"mm.0", "visual.merger.mlp.0"},
    {"mm.2", "visual.merger.mlp.2"},
};

constexpr TensorName kQwen25VlMlp[] = {
    {"v.blk.#.ffn_gate", "visual.blocks.#.mlp.gate_proj"},
    {"v.blk.#.ffn_up", "visual.blocks.#.mlp.up_proj"},
    {"v.blk.#.ffn_down", "visual.blocks.#.mlp.down_proj"},
};

constexpr TensorName kQwen3VlTensors[] = {
    {"v.position_embd", "visual.pos_embed"},
    {"v.blk.#.ffn_up", "visual.blocks.#.mlp.linear_fc1"},
    {"v.blk.#.ffn_down", "visual.blocks.#.mlp.linear_fc2"},
    {"v.post_ln", "visual.merger.norm"},
    {"mm.0", "visual.merger.linear_fc1"},
    {"mm.2", "visual.merger.linear_fc2"},
    // undo_qwen3_vl_tower() numbers these from 0.
    {"mergers.#.norm", "visual.deepstack_merger_list.#.norm"},
    {"mergers.#.fc1", "visual.deepstack_merger_list.#.linear_fc1"},
    {"mergers.#.fc2", "visual.deepstack_merger_list.#.linear_fc2"},
};

// The file's own number for this may be the text model's width, or 0. Its first matrix may be
// either of the two.
double inner_size_of_mlps(Settings& file) {
  const double elements =
      static_cast<double>(element_count(file.shape_of("v.blk.0.ffn_up.weight")).value_or(0));
  return elements / file.count("vision.embedding_length");
}

// The published processors give an image from `min_tokens` to 16,384 tokens.
void finish_qwen_tower(Settings& file, Json& config, int min_tokens) {
  Json& vision = config["vision_config"];
  const int merge = file.count("vision.spatial_merge_size", 2);
  vision["spatial_merge_size"] = merge;
  vision["intermediate_size"] = inner_size_of_mlps(file);
  const double side = 1.0 * merge * file.count("vision.patch_size");
  Json& stated = config[kStatedSection];
  stated["min_pixels"] = file.number("vision.image_min_pixels", min_tokens * side * side);
  stated["max_pixels"] = file.number("vision.image_max_pixels", 16384 * side * side);
  stated["split_qkv"] = file.shape_of("v.blk.0.attn_qkv.weight").empty();
}

void finish_qwen2_vl_tower(Settings& file, Json& config) {
  finish_qwen_tower(file, config, 4);
  Json& vision = config["vision_config"];
  const int width = file.count("vision.embedding_length");
  vision["embed_dim"] = width;
  vision.erase("hidden_size");  // Here that is the text model's.
  // The tower multiplies this by its width and rounds down, hence the half.
  vision["mlp_ratio"] = (inner_size_of_mlps(file) + 0.5) / width;
  if (file.flag("use_gelu", false)) vision["hidden_act"] = "gelu";
  if (file.flag("use_silu", false)) vision["hidden_act"] = "silu";
}

void finish_qwen2_5_vl_tower(Settings& file, Json& config) {
  finish_qwen_tower(file, config, 4);
  Json& vision = config["vision_config"];
  vision["window_size"] = file.count("vision.window_size", 112);
  const int period = file.count("vision.n_wa_pattern");
  Json& full = vision["fullatt_block_indexes"] = Json::array();
  for (int layer = period - 1; layer < file.count("vision.block_count"); layer += period) {
    full.push_back(layer);
  }
}

// The tensors tell, since the converter copies a list that Qwen3.5 ignores.
std::vector<int> deepstack_layers_of(Settings& file) {
  file.key("vision.is_deepstack_layers");
  std::vector<int> layers;
  for (int layer = 0, end = file.count("vision.block_count"); layer < end; ++layer) {
    if (!file.shape_of(fmt::format("v.deepstack.{}.fc1.weight", layer)).empty()) {
      layers.push_back(layer);
    }
  }
  return layers;
}

void finish_qwen3_vl_tower(Settings& file, Json& config) {
  finish_qwen_tower(file, config, 64);
  Json& vision = config["vision_config"];
  const std::vector<std::int64_t> table = file.shape_of("v.position_embd.weight");
  if (!table.empty()) vision["num_position_embeddings"] = table[0];
  vision["deepstack_visual_indexes"] = deepstack_layers_of(file);
}

// Qwen3, Qwen3-VL and Qwen3.5 have models of the same widths.
bool suits_qwen3_vl_tower(const Json& config, const Config& text) {
  const std::string type = text.text("model_type");
  const auto layers = std::ssize(config.at("vision_config").at("deepstack_visual_indexes"));
  return (type.starts_with("qwen3_vl") || type.starts_with("qwen3_5")) &&
         text.integer(kDeepStackLayers, {0, 1 << 16}, 0) == layers;
}

// The file has a convolution for each of two frames, where transformers has one that is
// [outputs, channels, frames, rows, columns].
void join_frames(Settings& file, TensorEdits& tensors) {
  const std::string name = "v.patch_embd.weight";
  const TensorPointer first = tensors.take(name);
  const TensorPointer second = tensors.take(name + ".1");
  const std::vector<std::int64_t>& shape = first->shape();
  if (shape.size() != 4 || second->shape() != shape) {
    file.refuse("vision.patch_size", "is not the size of two convolutions in v.patch_embd");
  }
  const std::int64_t planes = shape[0] * shape[1];
  const std::int64_t pixels = shape[2] * shape[3];
  const TensorPointer both =
      view_rows(view_as(view_joined({first, second}), {2 * planes, pixels}), 2 * planes,
                [=](std::int64_t row) { return row % 2 * planes + row / 2; });
  tensors.add(name, view_as(both, {shape[0], shape[1] * 2 * pixels}));
}

void undo_qwen2_vl_tower(Settings& file, TensorEdits& tensors) {
  join_frames(file, tensors);
  unswap_mlps(file, tensors);
}

void undo_qwen3_vl_tower(Settings& file, TensorEdits& tensors) {
  join_frames(file, tensors);
  for (int index = 0; const int layer : deepstack_layers_of(file)) {
    const std::string prefix = fmt::format("v.deepstack.{}.", layer);
    for (const std::string& name : tensors.matching(prefix + "*")) {
      tensors.add(fmt::format("mergers.{}.{}", index, name.substr(prefix.size())),
                  tensors.take(name));
    }
    ++index;
  }
}

// clang-format off
constexpr Projector kQwenProjectors[] = {
    {"qwen2vl_merger", "qwen2_vl", "qwen2_vl", {kQwenTowerTensors, kQwen2VlTensors}, "mm.2.weight",
     0, finish_qwen2_vl_tower, undo_qwen2_vl_tower, "<|image_pad|>"},
    {"qwen2.5vl_merger", "qwen2_5_vl", "qwen2_vl",
     {kQwenTowerTensors, kQwen2VlTensors, kQwen25VlMlp}, "mm.2.weight", 0, finish_qwen2_5_vl_tower,
     undo_qwen2_vl_tower, "<|image_pad|>"},
    {"qwen3vl_merger", "qwen3_vl", "qwen3", {kQwenTowerTensors, kQwen3VlTensors}, "mm.2.weight", 0,
     finish_qwen3_vl_tower, undo_qwen3_vl_tower, "<|image_pad|>", suits_qwen3_vl_tower},
};
// clang-format on

}  // namespace

std::span<const Projector> qwen_projectors() { return kQwenProjectors; }

}  // namespace plait::formats::gguf
