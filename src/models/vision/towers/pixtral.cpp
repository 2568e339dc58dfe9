// Pixtral: a tile of any shape goes through Llama's layers with 2D RoPE, and then LLaVA's MLP.
// Mistral 3 merges each square of patches before that. The text model reads the breaks between rows
// as ordinary tokens.
#include <algorithm>

#include "models/families/llama.h"
#include "models/vision/blocks/features.h"
#include "models/vision/blocks/tower_attention.h"
#include "models/vision/towers/registry.h"

namespace plait::models {
namespace {

// The row has every other frequency, and the column has the rest.
Attention read_pixtral_attention(const Config& config, int width) {
  Attention attention = read_tower_attention(config, "num_attention_heads", width);
  attention.module = "attention";
  const int size = attention.shape.head_size;
  if (size % 2 != 0) config.refuse("num_attention_heads", "must make heads of an even size");
  const std::vector<float> all = plain_frequencies(read_axial_theta(config, 10000), size);
  for (const Axis axis : {Axis::row, Axis::column}) {
    for (size_t pair = axis == Axis::row ? 0 : 1; pair < all.size(); pair += 2) {
      add_axis(attention.full_rope, axis, std::span(all).subspan(pair, 1));
    }
  }
  return attention;
}

// Gives all but the projector.
Vision start_pixtral(const Multimodal& model, int merge, int usual_layer) {
  const Config config = vision_config(model).with_defaults(R"({"num_attention_heads": 16})");
  if (config.text("model_type", "pixtral") != "pixtral")
    config.unsupported("model_type", "pixtral");
  const int width = config.integer("hidden_size", kHiddenRange, 1024);
  const RmsNorm norm{1e-5F};
  const GatedMlp mlp{.inner_size = config.integer("intermediate_size", kFeedForwardRange, 4096),
                     .activation = read_tower_activation(config, "hidden_act", "gelu"),
                     .module = "feed_forward"};
  const Block layer =
      llama_layer(norm, read_pixtral_attention(config, width), mlp, {"attention_norm", "ffn_norm"});
  const std::vector<int> chosen =
      read_feature_layers(model.config, "vision_feature_layer",
                          config.integer("num_hidden_layers", kLayersRange, 24), usual_layer);
  Tower tower{.patch_size = config.integer("patch_size", kPatchRange, 16),
              .merged_rows = merge * merge};
  tower.plan = [merge](const image::Layout&, int, TilePlan& plan) { plan_squares(plan, merge); };

  Builder b;
  const ValueId x =
      embed_patches(b, patch_input(b, tower).pixels, width, "vision_tower.patch_conv", false);
  std::vector<ValueId> states = {norm(b, x, "vision_tower.ln_pre")};
  for (int index = 0; index < std::ranges::max(chosen); ++index) {
    states.push_back(layer(b, states.back(), Layer("vision_tower.transformer.layers.", index)));
  }
  tower.encoder = finish_stage(b, side_by_side(b, states, chosen));

  const int edge = stated_settings(model).integer("longest_edge", {1, image::kMaxSide}, 1024);
  const image::Pixtral processor{{edge, edge}, tower.patch_size, merge};
  return {std::move(tower), processor, {.placeholder = read_placeholder(model)}};
}

// The merger's matrix takes one column of every patch, then the next.
ValueId merge_patches(Builder& b, ValueId patches, int count, const Multimodal& model) {
  const bool is_ministral = model.hparams.family == "ministral3";
  const RmsNorm norm = read_rms_norm(
      is_ministral ? model.text.with_defaults(R"({"rms_norm_eps": 1e-5})") : model.text);
  const int width = b.width(patches) / count;
  std::vector<int> order(b.width(patches));
  for (int at = 0; at < std::ssize(order); ++at) order[at] = at % count * width + at / count;
  const ValueId x = b.gather(norm.per_head(b, patches, width, "multi_modal_projector.norm"), order);
  return linear(b, x, width, "multi_modal_projector.patch_merger.merging_layer", false);
}

}  // namespace

Vision pixtral_tower(const Multimodal& model) {
  if (drops_first_row(model.config)) {
    model.config.refuse("vision_feature_select_strategy", "must be \"full\" for Pixtral");
  }
  Vision vision = start_pixtral(model, 1, -2);
  Builder b;
  const ValueId x = b.input(vision.tower.projector_input_width());
  vision.tower.projector = finish_stage(b, llava_mlp(b, x, model, true));
  return vision;
}

Vision mistral3_tower(const Multimodal& model) {
  const Config& config = model.config;
  if (config.integers("vision_feature_layer", {-1 - kLayersRange.max, kLayersRange.max}).size() >
      1) {
    config.unsupported("vision_feature_layer", "one layer");
  }
  Vision vision = start_pixtral(model, config.integer("spatial_merge_size", kMergeRange, 2), -1);
  Builder b;
  ValueId x = b.input(vision.tower.projector_input_width());
  x = merge_patches(b, x, vision.tower.merged_rows, model);
  vision.tower.projector = finish_stage(b, llava_mlp(b, x, model, false));
  return vision;
}

}  // namespace plait::models
