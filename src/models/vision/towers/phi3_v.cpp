// Phi-3-V and Phi-3.5-V: CLIP, and an MLP over each square of four patches. The crops' tokens run
// by rows across the whole image, and those of the image scaled down follow. A learned separator
// ends each row, and another lies between the two parts.
#include "models/vision/blocks/features.h"
#include "models/vision/blocks/vit.h"
#include "models/vision/towers/registry.h"

namespace plait::models {
namespace {

constexpr int kPhi3VMerge = 2;

void check_phi3_v_settings(const Config& config) {
  const auto require = [](const Config& section, const char* key, const char* value) {
    if (section.text(key, value) != value) section.unsupported(key, value);
  };
  const Config embedding = section_or_empty(config, "embd_layer");
  require(embedding, "hd_transform_order", "sub_glb");
  require(embedding, "projection_cls", "mlp");
  for (const char* key : {"use_hd_transform", "with_learnable_separator"}) {
    if (!embedding.flag(key, true)) embedding.unsupported(key, "true");
  }
  const Config encoder = section_or_empty(config, "img_processor");
  require(encoder, "name", "clip_vision_model");
  require(encoder, "type_feature", "patch");
}

struct Phi3VSeparators {
  int row_end;
  int part_end;
};

// Tile 0 is the whole image, and the crops follow by rows.
void plan_phi3_v_tile(image::Size crops, int tile, Phi3VSeparators separators, TilePlan& plan) {
  const auto add_separator = [&](int table, int target) {
    plan.sources.insert(plan.sources.end(), kPhi3VMerge * kPhi3VMerge, TilePlan::separator(table));
    plan.targets.push_back(target);
  };
  const int side = plan.grid.width / kPhi3VMerge;
  const int crop_tokens = crops.height * side * (crops.width * side + 1);
  const int across = tile == 0 ? 1 : crops.width;
  const int column = tile == 0 ? 0 : (tile - 1) % across;
  const int row_tokens = across * side + 1;
  const int first =
      tile == 0 ? crop_tokens + 1 : (tile - 1) / across * side * row_tokens + column * side;
  plan_patches(plan);
  if (tile == 0) add_separator(separators.part_end, crop_tokens);
  for (int y = 0; y < side; ++y) {
    const int start = first + y * row_tokens;
    for (int x = 0; x < side; ++x) plan_square(plan, kPhi3VMerge, y, x, start + x);
    if (column == across - 1) add_separator(separators.row_end, start + side);
  }
}

}  // namespace

Vision phi3_v_tower(const Multimodal& model) {
  check_phi3_v_settings(model.config);
  // The published code has these sizes, those of CLIP ViT-L/14, and no config for them.
  const Config config = vision_config(model).with_defaults(R"({
      "hidden_size": 1024, "intermediate_size": 4096, "num_hidden_layers": 24,
      "num_attention_heads": 16, "image_size": 336, "patch_size": 14})");
  const Vit vit = read_vit(config, Vit::Kind::clip);
  Tower tower{.merged_rows = kPhi3VMerge * kPhi3VMerge, .places_tiles = true};

  Builder encoder;
  const int layers = read_feature_layers(section_or_empty(model.config, "img_processor"),
                                         "layer_idx", vit.layers)[0];
  tower.encoder = finish_stage(encoder, vit(encoder, tower, layers).back());

  const int merged = tower.projector_input_width();
  const Phi3VSeparators separators{add_vector(tower, {"vision_embed_tokens.sub_GN"}, merged),
                                   add_vector(tower, {"vision_embed_tokens.glb_GN"}, merged)};
  tower.plan = [=](const image::Layout& layout, int tile, TilePlan& plan) {
    vit.start_plan(plan);
    plan_phi3_v_tile(layout.crops, tile, separators, plan);
  };

  Builder b;
  const int width = model.hparams.hidden_size;
  ValueId x = linear(b, b.input(merged), width, "vision_embed_tokens.img_projection.0", true);
  x = b.activate(x, program::Activation::gelu_erf);
  tower.projector =
      finish_stage(b, linear(b, x, width, "vision_embed_tokens.img_projection.2", true));

  image::Phi3V processor{.tile = vit.image_size, .tile_side_tokens = vit.side() / kPhi3VMerge};
  processor.max_crops = stated_settings(model).integer("num_crops", {1, 64}, processor.max_crops);
  return {std::move(tower), processor, {}};
}

}  // namespace plait::models
