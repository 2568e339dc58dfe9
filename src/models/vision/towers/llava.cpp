// LLaVA: the hidden states of some layers of CLIP or SigLIP, side by side, and then an MLP.
#include <algorithm>

#include "models/vision/blocks/features.h"
#include "models/vision/blocks/vit.h"
#include "models/vision/towers/registry.h"

namespace plait::models {
namespace {

Vit read_llava_vit(const Config& config) {
  const std::string type = config.text("model_type", "clip_vision_model");
  if (type != "clip_vision_model" && type != "siglip_vision_model") {
    config.unsupported("model_type", "clip_vision_model, siglip_vision_model and pixtral");
  }
  return read_vit(config, type == "clip_vision_model" ? Vit::Kind::clip : Vit::Kind::siglip);
}

image::Llava llava_processor(const Multimodal& model, const Vit& vit, int dropped_rows) {
  const bool is_clip = vit.kind == Vit::Kind::clip;
  const image::Size tile{vit.image_size, vit.image_size};
  return {.pad_to_square = stated_settings(model).flag("pad_to_square", false),
          .shortest_edge = is_clip ? vit.image_size : 0,
          .size = is_clip ? image::Size() : tile,
          .crop = is_clip ? tile : image::Size(),
          .patch = vit.patch_size,
          .extra_tokens = (is_clip ? 1 : 0) - dropped_rows};
}

}  // namespace

Vision llava_tower(const Multimodal& model) {
  const Config& config = model.config;
  const Vit vit = read_llava_vit(vision_config(model));
  const int dropped_rows = drops_first_row(config) ? 1 : 0;
  Tower tower;
  tower.plan = [=](const image::Layout&, int, TilePlan& plan) {
    vit.start_plan(plan);
    plan_patches(plan);
    for (int row = dropped_rows; row < std::ssize(plan.patches); ++row) {
      plan.sources.push_back(row);
      plan.targets.push_back(row - dropped_rows);
    }
  };

  Builder encoder;
  const std::vector<int> chosen = read_feature_layers(config, "vision_feature_layer", vit.layers);
  const std::vector<ValueId> states = vit(encoder, tower, std::ranges::max(chosen));
  tower.encoder = finish_stage(encoder, side_by_side(encoder, states, chosen));

  Builder b;
  const ValueId x = b.input(tower.projector_input_width());
  tower.projector = finish_stage(b, llava_mlp(b, x, model, true));

  return {std::move(tower),
          llava_processor(model, vit, dropped_rows),
          {.placeholder = read_placeholder(model)}};
}

}  // namespace plait::models
