// Idefics3 and SmolVLM: SigLIP, and one matrix over each square of patches (pixel shuffle).
#include "models/vision/blocks/vit.h"
#include "models/vision/towers/registry.h"

namespace plait::models {

Vision idefics3_tower(const Multimodal& model) {
  const Config config = vision_config(model).with_defaults(
      R"({"hidden_size": 1152, "num_attention_heads": 16, "patch_size": 32})");
  const Vit vit = read_vit(config, Vit::Kind::siglip);
  const int side = model.config.integer("scale_factor", kMergeRange, 2);
  Tower tower{.merged_rows = side * side};
  tower.plan = [side](const image::Layout&, int, TilePlan& plan) { plan_squares(plan, side); };

  Builder encoder;
  tower.encoder = finish_stage(encoder, vit.last_hidden_state(encoder, tower));

  Builder b;
  const ValueId x = b.input(tower.projector_input_width());
  tower.projector = finish_stage(
      b, linear(b, x, model.hparams.hidden_size, "connector.modality_projection.proj", false));

  image::Idefics3 processor{.tile = vit.image_size,
                            .tokens = (vit.side() / side) * (vit.side() / side)};
  processor.longest_edge =
      stated_settings(model).integer("longest_edge", {1, image::kMaxSide}, processor.longest_edge);
  return {std::move(tower), processor, {.placeholder = read_placeholder(model)}};
}

}  // namespace plait::models
