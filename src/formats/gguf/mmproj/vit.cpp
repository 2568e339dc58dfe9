// The towers that are CLIP's or SigLIP's encoder: Idefics3's, Gemma 3's and LLaVA's.
#include "base/error.h"
#include "base/json.h"
#include "formats/gguf/mmproj/projector.h"
#include "formats/vision/tower_files.h"

namespace plait::formats::gguf {
namespace {

constexpr TensorName kVitTensors[] = {
    {"v.class_embd", "vision_tower.embeddings.class_embedding"},
    {"v.patch_embd", "vision_tower.embeddings.patch_embedding"},
    {"v.position_embd", "vision_tower.embeddings.position_embedding"},
    {"v.pre_ln", "vision_tower.pre_layrnorm"},
    {"v.blk.#.ln1", "vision_tower.encoder.layers.#.layer_norm1"},
    {"v.blk.#.attn_q", "vision_tower.encoder.layers.#.self_attn.q_proj"},
    {"v.blk.#.attn_k", "vision_tower.encoder.layers.#.self_attn.k_proj"},
    {"v.blk.#.attn_v", "vision_tower.encoder.layers.#.self_attn.v_proj"},
    {"v.blk.#.attn_out", "vision_tower.encoder.layers.#.self_attn.out_proj"},
    {"v.blk.#.ln2", "vision_tower.encoder.layers.#.layer_norm2"},
    {"v.blk.#.ffn_up", "vision_tower.encoder.layers.#.mlp.fc1"},
    {"v.blk.#.ffn_down", "vision_tower.encoder.layers.#.mlp.fc2"},
    {"v.post_ln", "vision_tower.post_layernorm"},
};

constexpr TensorName kIdefics3Tensors[] = {{"mm.model.fc", "connector.modality_projection.proj"}};

constexpr TensorName kGemma3ProjectorTensors[] = {
    {"mm.soft_emb_norm", "multi_modal_projector.mm_soft_emb_norm"},
    {"mm.input_projection.weight", "multi_modal_projector.mm_input_projection_weight"},
};

constexpr TensorName kLlavaTensors[] = {
    {"mm.0", "multi_modal_projector.linear_1"},
    {"mm.2", "multi_modal_projector.linear_2"},
};

void finish_idefics3(Settings& file, Json& config) {
  config["scale_factor"] = file.count("vision.projector.scale_factor", 2);
  // The first files do not say, and were all made from models that have four tiles to a side.
  config[kStatedSection]["longest_edge"] =
      file.count("vision.preproc_image_size", 4 * file.count("vision.image_size"));
}

void finish_gemma3_tower(Settings& file, Json& config) {
  const int side = file.count("vision.image_size") / file.count("vision.patch_size") /
                   file.count("vision.projector.scale_factor", 4);
  config["mm_tokens_per_image"] = std::int64_t{side} * side;
}

void undo_gemma3_tower(Settings& file, TensorEdits& tensors) {
  unswap_mlps(file, tensors);
  tensors.change_values("mm.soft_emb_norm", [](float gain) { return gain - 1; });
}

// The file ends with the last layer whose features count, and before any final norm.
void finish_llava(Settings& file, Json& config) {
  if (file.has("vision.image_grid_pinpoints") || !file.shape_of("model.image_newline").empty()) {
    file.refuse("vision.image_grid_pinpoints", "marks LLaVA-NeXT, which plait does not support");
  }
  const bool is_clip = !file.shape_of("v.class_embd").empty();
  const int layers = file.count("vision.block_count");
  Json& vision = config["vision_config"];
  vision["model_type"] = is_clip ? "clip_vision_model" : "siglip_vision_model";
  vision["num_hidden_layers"] = layers + 1;
  if (file.flag("use_gelu", false)) vision["hidden_act"] = "gelu";
  const std::vector<float> features = file.numbers("vision.feature_layer");
  config["vision_feature_layer"] = features.empty() ? Json(layers) : Json(features);
  config["vision_feature_select_strategy"] = is_clip ? "default" : "full";
  config["multimodal_projector_bias"] = !file.shape_of("mm.0.bias").empty();
  config[kStatedSection]["pad_to_square"] = file.text("vision.image_aspect_ratio", "") == "pad";
}

void undo_llava(Settings& file, TensorEdits& tensors) {
  unswap_mlps(file, tensors);
  tensors.drop("v.head.*");
}

// clang-format off
constexpr Projector kVitProjectors[] = {
    {"idefics3", "idefics3", "", {kVitTensors, kIdefics3Tensors}, "mm.model.fc.weight", 0,
     finish_idefics3, unswap_mlps, "<image>", knows_placeholder},
    {"gemma3", "gemma3", "gemma3", {kVitTensors, kGemma3ProjectorTensors},
     "mm.input_projection.weight", 1, finish_gemma3_tower, undo_gemma3_tower, "<image_soft_token>"},
    {"mlp", "llava", "", {kVitTensors, kLlavaTensors}, "mm.2.weight", 0, finish_llava, undo_llava,
     "<image>"},
};
// clang-format on

}  // namespace

std::span<const Projector> vit_projectors() { return kVitProjectors; }

}  // namespace plait::formats::gguf
