// Gemma 4's tower, and the 12B model's, which has no layers. The converter turns both their first
// matrices into convolutions, which take a patch one channel at a time.
#include <algorithm>
#include <cmath>

#include "base/json.h"
#include "formats/gguf/mmproj/projector.h"
#include "formats/vision/tower_files.h"

namespace plait::formats::gguf {
namespace {

constexpr TensorName kGemma4TowerTensors[] = {
    {"v.patch_embd", "vision_tower.patch_embedder.input_proj"},
    {"v.position_embd.weight", "vision_tower.patch_embedder.position_embedding_table"},
    {"v.blk.#.ln1", "vision_tower.encoder.layers.#.input_layernorm"},
    {"v.blk.#.attn_q", "vision_tower.encoder.layers.#.self_attn.q_proj.linear"},
    {"v.blk.#.attn_k", "vision_tower.encoder.layers.#.self_attn.k_proj.linear"},
    {"v.blk.#.attn_v", "vision_tower.encoder.layers.#.self_attn.v_proj.linear"},
    {"v.blk.#.attn_out", "vision_tower.encoder.layers.#.self_attn.o_proj.linear"},
    {"v.blk.#.attn_q_norm", "vision_tower.encoder.layers.#.self_attn.q_norm"},
    {"v.blk.#.attn_k_norm", "vision_tower.encoder.layers.#.self_attn.k_norm"},
    {"v.blk.#.attn_post_norm", "vision_tower.encoder.layers.#.post_attention_layernorm"},
    {"v.blk.#.ln2", "vision_tower.encoder.layers.#.pre_feedforward_layernorm"},
    {"v.blk.#.ffn_gate", "vision_tower.encoder.layers.#.mlp.gate_proj.linear"},
    {"v.blk.#.ffn_up", "vision_tower.encoder.layers.#.mlp.up_proj.linear"},
    {"v.blk.#.ffn_down", "vision_tower.encoder.layers.#.mlp.down_proj.linear"},
    {"v.blk.#.ffn_post_norm", "vision_tower.encoder.layers.#.post_feedforward_layernorm"},
    {"v.std_bias", "vision_tower.std_bias"},
    {"v.std_scale", "vision_tower.std_scale"},
    {"mm.input_projection", "embed_vision.embedding_projection"},
    // The bounds of a clipped matrix, such as input_min, lie beside the module that has its weight.
    {"v.blk.#.attn_q.*", "vision_tower.encoder.layers.#.self_attn.q_proj"},
    {"v.blk.#.attn_k.*", "vision_tower.encoder.layers.#.self_attn.k_proj"},
    {"v.blk.#.attn_v.*", "vision_tower.encoder.layers.#.self_attn.v_proj"},
    {"v.blk.#.attn_out.*", "vision_tower.encoder.layers.#.self_attn.o_proj"},
    {"v.blk.#.ffn_gate.*", "vision_tower.encoder.layers.#.mlp.gate_proj"},
    {"v.blk.#.ffn_up.*", "vision_tower.encoder.layers.#.mlp.up_proj"},
    {"v.blk.#.ffn_down.*", "vision_tower.encoder.layers.#.mlp.down_proj"},
};

constexpr TensorName kGemma4UnifiedTowerTensors[] = {
    {"v.patch_norm.1", "embed_vision.patch_ln1"},
    {"v.patch_norm.2", "embed_vision.patch_ln2"},
    {"v.patch_norm.3", "embed_vision.pos_norm"},
    {"v.patch_embd", "embed_vision.patch_dense"},
    {"v.position_embd.weight", "embed_vision.pos_embedding"},
    {"mm.input_projection", "embed_vision.embedding_projection"},
};

// Gives one of a tensor's sizes, counted from the innermost, or 0 if it has no such size.
std::int64_t inner_size_of(Settings& file, std::string_view tensor, size_t from_end) {
  const std::vector<std::int64_t> shape = file.shape_of(tensor);
  return from_end < shape.size() ? shape[shape.size() - 1 - from_end] : 0;
}

void finish_gemma4_tower(Settings& file, Json& config) {
  Json& vision = config["vision_config"];
  const std::int64_t head_size = inner_size_of(file, "v.blk.0.attn_q_norm.weight", 0);
  vision["head_dim"] = head_size;
  vision["num_key_value_heads"] =
      inner_size_of(file, "v.blk.0.attn_k.weight", 1) / std::max<std::int64_t>(head_size, 1);
  vision["position_embedding_size"] = inner_size_of(file, "v.position_embd.weight", 1);
  vision["pooling_kernel_size"] = file.count("vision.projector.scale_factor", 3);
  vision["use_clipped_linears"] = !file.shape_of("v.blk.0.attn_q.input_min").empty();
  vision["standardize"] = !file.shape_of("v.std_bias").empty();
  config[kStatedSection]["channels_first"] = true;
}

void finish_gemma4_unified_tower(Settings& file, Json& config) {
  Json& vision = config["vision_config"];
  const auto pixels = static_cast<double>(inner_size_of(file, "v.patch_embd.weight", 0)) / 3;
  vision["pooling_kernel_size"] = std::sqrt(pixels) / file.count("vision.patch_size");
  vision["mm_embed_dim"] = file.count("vision.embedding_length");
  vision["mm_posemb_size"] = inner_size_of(file, "v.position_embd.weight", 1);
  file.key("vision.projector.scale_factor");
  config[kStatedSection]["channels_first"] = true;
}

// transformers has the two tables of positions interleaved.
void undo_gemma4_unified_tower(Settings& file, TensorEdits& tensors) {
  constexpr std::string_view kTable = "v.position_embd.weight";
  const std::int64_t positions = inner_size_of(file, kTable, 1);
  tensors.reshape(kTable, {-1, file.count("vision.embedding_length")});
  tensors.reorder_rows(kTable, 2 * positions,
                       [=](std::int64_t row) { return row % 2 * positions + row / 2; });
}

// clang-format off
constexpr Projector kGemma4Projectors[] = {
    {"gemma4v", "gemma4", "gemma4", {kGemma4TowerTensors}, "mm.input_projection.weight", 0,
     finish_gemma4_tower},
    {"gemma4uv", "gemma4_unified", "gemma4", {kGemma4UnifiedTowerTensors},
     "mm.input_projection.weight", 0, finish_gemma4_unified_tower, undo_gemma4_unified_tower},
};
// clang-format on

}  // namespace

std::span<const Projector> gemma4_projectors() { return kGemma4Projectors; }

}  // namespace plait::formats::gguf
