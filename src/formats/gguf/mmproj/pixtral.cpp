// Pixtral's tower, with Mistral 3's patch merger or without.
#include "base/json.h"
#include "formats/gguf/mmproj/projector.h"
#include "formats/gguf/tensor.h"
#include "formats/vision/tower_files.h"

namespace plait::formats::gguf {
namespace {

constexpr TensorName kPixtralTensors[] = {
    {"v.patch_embd", "vision_tower.patch_conv"},
    {"v.pre_ln", "vision_tower.ln_pre"},
    {"v.blk.#.ln1", "vision_tower.transformer.layers.#.attention_norm"},
    {"v.blk.#.attn_q", "vision_tower.transformer.layers.#.attention.q_proj"},
    {"v.blk.#.attn_k", "vision_tower.transformer.layers.#.attention.k_proj"},
    {"v.blk.#.attn_v", "vision_tower.transformer.layers.#.attention.v_proj"},
    {"v.blk.#.attn_out", "vision_tower.transformer.layers.#.attention.o_proj"},
    {"v.blk.#.ln2", "vision_tower.transformer.layers.#.ffn_norm"},
    {"v.blk.#.ffn_gate", "vision_tower.transformer.layers.#.feed_forward.gate_proj"},
    {"v.blk.#.ffn_up", "vision_tower.transformer.layers.#.feed_forward.up_proj"},
    {"v.blk.#.ffn_down", "vision_tower.transformer.layers.#.feed_forward.down_proj"},
    {"mm.input_norm", "multi_modal_projector.norm"},
    {"mm.patch_merger", "multi_modal_projector.patch_merger.merging_layer"},
    {"mm.1", "multi_modal_projector.linear_1"},
    {"mm.2", "multi_modal_projector.linear_2"},
};

void finish_pixtral(Settings& file, Json& config) {
  Json& vision = config["vision_config"];
  vision["model_type"] = "pixtral";
  vision["hidden_act"] = file.flag("use_gelu", false) ? "gelu" : "silu";
  if (file.shape_of("mm.patch_merger.weight").empty()) config["model_type"] = "llava";
  config["spatial_merge_size"] = file.count("vision.spatial_merge_size", 1);
  config["vision_feature_layer"] = -1;
  config["vision_feature_select_strategy"] = "full";
  config["multimodal_projector_bias"] = !file.shape_of("mm.1.bias").empty();
  config[kStatedSection]["longest_edge"] =
      file.count("vision.preproc_image_size", file.count("vision.image_size"));
}

void undo_pixtral(Settings& file, TensorEdits& tensors) {
  tensors.drop("v.token_embd.img_break");  // It is a copy of the text model's row.
  const int width = file.count("vision.embedding_length");
  const int heads = file.count("vision.attention.head_count");
  if (width % (2 * heads) != 0) {
    file.refuse("vision.attention.head_count", "must divide the width into heads of an even size");
  }
  for (const char* pattern : {"v.blk.#.attn_q", "v.blk.#.attn_k"}) {
    tensors.reorder_rows(pattern, width,
                         [=](std::int64_t row) { return interleaved_row(row, width / heads); });
  }
}

// clang-format off
constexpr Projector kPixtralProjectors[] = {
    {"pixtral", "mistral3", "", {kPixtralTensors}, "mm.2.weight", 0, finish_pixtral, undo_pixtral,
     "[IMG]", knows_placeholder},
};
// clang-format on

}  // namespace

std::span<const Projector> pixtral_projectors() { return kPixtralProjectors; }

}  // namespace plait::formats::gguf
