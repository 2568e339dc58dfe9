#include "models/vision/blocks/vit.h"

#include <algorithm>

#include "base/error.h"
#include "models/families/llama.h"
#include "models/vision/blocks/patches.h"
#include "models/vision/blocks/settings.h"
#include "models/vision/blocks/tower_attention.h"

namespace plait::models {
namespace {

constexpr int kMaxVitSide = 256;  // In patches.

// A tile of another size than the table's takes the entries that its patches' corners fall in.
void add_vit_positions(const Vit& vit, Tower& tower) {
  const int side = vit.side();
  const int first = vit.kind == Vit::Kind::clip ? 1 : 0;
  const int table = add_table(tower, {"vision_tower.embeddings.position_embedding.weight"},
                              first + side * side, vit.width());
  const int class_token =
      first > 0 ? add_vector(tower, {"vision_tower.embeddings.class_embedding"}, vit.width()) : 0;
  tower.position_width = vit.width();
  tower.position = [=](const TowerTables& tables, const TilePlan& plan, int row,
                       std::span<float> out) {
    const TilePlan::Patch patch = plan.patches[row];
    std::ranges::fill(out, 0.0F);
    if (patch.row < 0) {
      add_table_row(tables[class_token], 0, out);
      return add_table_row(tables[table], 0, out);
    }
    const int y = patch.row * side / plan.grid.height;
    const int x = patch.column * side / plan.grid.width;
    add_table_row(tables[table], first + y * side + x, out);
  };
}

}  // namespace

std::vector<ValueId> Vit::operator()(Builder& b, Tower& tower, int count) const {
  tower.patch_size = patch_size;
  add_vit_positions(*this, tower);
  const PatchInput input = patch_input(b, tower);
  ValueId x = embed_patches(b, input.pixels, width(), "vision_tower.embeddings.patch_embedding",
                            kind == Kind::siglip);
  x = b.add(x, input.position);
  std::vector<ValueId> states = {kind == Kind::clip ? norm(b, x, "vision_tower.pre_layrnorm") : x};
  const Block layer = llama_layer(norm, attention, mlp, {"layer_norm1", "layer_norm2"});
  for (int index = 0; index < count; ++index) {
    states.push_back(layer(b, states.back(), Layer("vision_tower.encoder.layers.", index)));
  }
  return states;
}

ValueId Vit::last_hidden_state(Builder& b, Tower& tower) const {
  return norm(b, (*this)(b, tower, layers).back(), "vision_tower.post_layernorm");
}

void Vit::start_plan(TilePlan& plan) const {
  if (plan.grid != image::Size{side(), side()}) {
    fail(
        "The image processor makes tiles of {} by {} patches, and the vision tower takes {} a "
        "side. "
        "Check that its files and config.json are from one model.",
        plan.grid.width, plan.grid.height, side());
  }
  if (kind == Kind::clip) plan.patches.push_back({-1, -1});
}

Vit read_vit(const Config& stated, Vit::Kind kind) {
  const bool is_clip = kind == Vit::Kind::clip;
  const Config config = stated.with_defaults(R"({
      "hidden_size": 768, "intermediate_size": 3072, "num_hidden_layers": 12,
      "num_attention_heads": 12, "image_size": 224})");
  Attention attention = read_tower_attention(config, "num_attention_heads",
                                             config.integer("hidden_size", kHiddenRange));
  attention.qkv_bias = attention.output_bias = true;
  attention.output_name = "out_proj";
  const int patch = config.integer("patch_size", kPatchRange, is_clip ? 32 : 16);
  return {.kind = kind,
          .image_size = config.integer("image_size", {1.0 * patch, 1.0 * kMaxVitSide * patch}),
          .patch_size = patch,
          .layers = config.integer("num_hidden_layers", kLayersRange),
          .norm = read_layer_norm(config, "layer_norm_eps", is_clip ? 1e-5 : 1e-6),
          .attention = std::move(attention),
          .mlp = {.inner_size = config.integer("intermediate_size", kFeedForwardRange),
                  .activation = read_tower_activation(config, "hidden_act",
                                                      is_clip ? "quick_gelu" : "gelu_pytorch_tanh"),
                  .bias = true,
                  .names = {.up = "fc1", .down = "fc2"}}};
}

}  // namespace plait::models
