// Gemma 3: SigLIP, an average over each square of patches, a norm and a matrix. An image's tokens
// see each other in every layer of the text model.
#include <cmath>

#include "models/vision/blocks/vit.h"
#include "models/vision/towers/registry.h"

namespace plait::models {

Vision gemma3_tower(const Multimodal& model) {
  const Config config = vision_config(model);
  if (config.text("model_type", "siglip_vision_model") != "siglip_vision_model") {
    config.unsupported("model_type", "siglip_vision_model");
  }
  const Vit vit = read_vit(config, Vit::Kind::siglip);
  const int tokens = model.config.with_defaults(R"({"mm_tokens_per_image": 256})")
                         .integer("mm_tokens_per_image", {1, 1.0 * vit.side() * vit.side()});
  const int side = vit.side() / static_cast<int>(std::sqrt(tokens));
  Tower tower{.merged_rows = side * side, .averages = true};
  tower.plan = [=](const image::Layout&, int, TilePlan& plan) {
    vit.start_plan(plan);
    plan_squares(plan, side);
  };

  Builder encoder;
  tower.encoder = finish_stage(encoder, vit.last_hidden_state(encoder, tower));

  Builder b;
  const RmsNorm norm{.epsilon = vit.norm.epsilon, .gain_addend = 1};
  const ValueId x = norm(b, b.input(vit.width()), "multi_modal_projector.mm_soft_emb_norm");
  const program::Tensor matrix{.name = "multi_modal_projector.mm_input_projection_weight",
                               .transposed = true};
  tower.projector = finish_stage(b, b.linear(x, model.hparams.hidden_size, matrix));

  return {std::move(tower),
          image::Gemma3{.size = {vit.image_size, vit.image_size}, .tokens = tokens},
          {.placeholder = read_placeholder(model), .both_ways = ImageTokens::BothWays::everywhere}};
}

}  // namespace plait::models
