// Gemma 4: a tile of any shape goes through layers like the text model's, with learned positions
// and RoPE for each axis, and each square of patches is averaged. The 12B model has no layers: it
// projects the pixels of each square.
#include <algorithm>
#include <cmath>

#include "formats/vision/tower_files.h"
#include "models/blocks/norms.h"
#include "models/vision/blocks/tower_attention.h"
#include "models/vision/towers/registry.h"

namespace plait::models {
namespace {

constexpr int kGemma4MaxTokens = 1120;  // The processor allows no more.

// Adds a row of one table for the patch's column, and of another for its row. No published model
// has a tile that reaches past their ends.
void add_gemma4_positions(Tower& tower, const program::Tensor& columns, const program::Tensor& rows,
                          int count, int width) {
  const int by_column = add_table(tower, columns, count, width);
  const int by_row = add_table(tower, rows, count, width);
  tower.position_width = width;
  tower.position = [=](const TowerTables& tables, const TilePlan& plan, int row,
                       std::span<float> out) {
    std::ranges::fill(out, 0.0F);
    add_table_row(tables[by_column], std::min(plan.patches[row].column, count - 1), out);
    add_table_row(tables[by_row], std::min(plan.patches[row].row, count - 1), out);
  };
}

struct Gemma4TowerLayer {
  explicit Gemma4TowerLayer(const Config& config)
      : norm(read_rms_norm(config)),
        inner_size(config.integer("intermediate_size", kFeedForwardRange, 3072)),
        activation(read_tower_activation(config, "hidden_activation", "gelu_pytorch_tanh")),
        is_clipped(config.flag("use_clipped_linears", false)),
        shape{.heads = config.integer("num_attention_heads", kHeadsRange, 12),
              .kv_heads = config.integer("num_key_value_heads", kHeadsRange, 12),
              .head_size = config.integer("head_dim", kHeadSizeRange, 64),
              .scale = 1,
              .causal = false} {
    if (shape.heads % shape.kv_heads != 0) {
      config.refuse("num_key_value_heads", "must divide num_attention_heads");
    }
    if (shape.head_size % 4 != 0) config.refuse("head_dim", "must be a multiple of 4");
    const std::vector<float> half =
        plain_frequencies(read_axial_theta(config, 100), shape.head_size / 2);
    for (const Axis axis : {Axis::column, Axis::row}) add_axis(rope, axis, half);
  }

  ValueId project(Builder& b, ValueId x, int width, const std::string& module) const {
    if (is_clipped) x = b.clip(x, {module + ".input_min"}, {module + ".input_max"});
    x = linear(b, x, width, module + ".linear", false);
    return is_clipped ? b.clip(x, {module + ".output_min"}, {module + ".output_max"}) : x;
  }

  // Each half of a head turns on its own, by the column and by the row. Swapping its two middle
  // quarters puts the pairs where Rope has them.
  ValueId paired(Builder& b, ValueId heads) const {
    const int quarter = shape.head_size / 4;
    std::vector<int> order(b.width(heads));
    for (int at = 0; at < std::ssize(order); ++at) {
      constexpr int kShifts[] = {0, 1, -1, 0};
      order[at] = at + kShifts[at / quarter % 4] * quarter;
    }
    return b.gather(heads, order);
  }

  ValueId attend(Builder& b, ValueId x, const Layer& layer) const {
    const int size = shape.head_size;
    ValueId q = project(b, x, shape.heads * size, layer / "self_attn.q_proj");
    ValueId k = project(b, x, shape.kv_heads * size, layer / "self_attn.k_proj");
    ValueId v = project(b, x, shape.kv_heads * size, layer / "self_attn.v_proj");
    q = paired(b, norm.per_head(b, q, size, layer / "self_attn.q_norm"));
    k = paired(b, norm.per_head(b, k, size, layer / "self_attn.k_norm"));
    v = b.normalize(v, program::Norm::Kind::rms, size, norm.epsilon);
    return project(b, b.attention(q, k, v, shape, rope), b.width(x), layer / "self_attn.o_proj");
  }

  ValueId operator()(Builder& b, ValueId x, const Layer& layer) const {
    ValueId h = attend(b, norm(b, x, layer / "input_layernorm"), layer);
    x = b.add(norm(b, h, layer / "post_attention_layernorm"), x);

    h = norm(b, x, layer / "pre_feedforward_layernorm");
    const ValueId gate = project(b, h, inner_size, layer / "mlp.gate_proj");
    const ValueId up = project(b, h, inner_size, layer / "mlp.up_proj");
    h = project(b, b.multiply(b.activate(gate, activation), up), b.width(x),
                layer / "mlp.down_proj");
    return b.add(norm(b, h, layer / "post_feedforward_layernorm"), x);
  }

  RmsNorm norm;
  int inner_size;
  program::Activation activation;
  bool is_clipped;
  program::Attention::Shape shape;
  program::Rope rope;
};

// GGUF does not say whether an image's tokens see each other. They do in every published model but
// those with per-layer embeddings.
bool gemma4_attends_both_ways(const Multimodal& model, bool by_default) {
  constexpr std::string_view kKey = "use_bidirectional_attention";
  if (model.config.has(formats::kStatedSection)) {
    return model.text.integer("hidden_size_per_layer_input", {0, kHeadSizeRange.max}, 0) == 0;
  }
  return model.text.has(kKey) || (by_default && !model.text.is_null(kKey));
}

// Ends both towers, whose projector has come as far as `x`.
Vision finish_gemma4(const Multimodal& model, Tower tower, Builder& b, ValueId x,
                     const image::Gemma4& processor, bool is_unified) {
  const Config stated = stated_settings(model);
  x = b.normalize(x, program::Norm::Kind::rms, b.width(x),
                  read_rms_norm(vision_config(model)).epsilon);
  tower.projector = finish_stage(
      b, linear(b, x, model.hparams.hidden_size, "embed_vision.embedding_projection", false));
  if (!stated.flag("channels_first", false)) tower.pixel_order = image::Tile::Order::kChannelsLast;

  const Config::Range ids{0, model.hparams.vocabulary - 1.0};
  ImageTokens tokens{.placeholder = model.text.integer("pad_token_id", ids,
                                                       stated.integer("pad_token_id", ids, 0))};
  if (gemma4_attends_both_ways(model, is_unified)) {
    using enum ImageTokens::BothWays;
    tokens.both_ways = is_unified ? past_windows : in_sliding_layers;
  }
  return {std::move(tower), processor, tokens};
}

image::Gemma4 read_gemma4_patches(const Config& config) {
  return {.patch = config.integer("patch_size", kPatchRange, 16),
          .pooling = config.integer("pooling_kernel_size", kMergeRange, 3)};
}

}  // namespace

Vision gemma4_tower(const Multimodal& model) {
  const Config config = vision_config(model);
  const image::Gemma4 processor = read_gemma4_patches(config);
  const int side = processor.pooling;
  const int width = config.integer("hidden_size", kHiddenRange, 768);
  const int stored = config.integer("position_embedding_size", {1, 1 << 20}, 10240);
  Tower tower{.patch_size = processor.patch, .merged_rows = side * side, .averages = true};
  tower.plan = [side](const image::Layout&, int, TilePlan& plan) { plan_squares(plan, side); };
  const std::string table = "vision_tower.patch_embedder.position_embedding_table";
  add_gemma4_positions(tower, {.name = table, .total_rows = 2 * stored},
                       {.name = table, .first_row = stored, .total_rows = 2 * stored},
                       std::min(stored, kGemma4MaxTokens * side), width);

  Builder encoder;
  const PatchInput input = patch_input(encoder, tower);
  ValueId x = encoder.affine(input.pixels, program::constant({2}), program::constant({-1}), 1);
  x = embed_patches(encoder, x, width, "vision_tower.patch_embedder.input_proj", false);
  x = encoder.add(x, input.position);
  const Gemma4TowerLayer layer(config);
  for (int index = 0; index < config.integer("num_hidden_layers", kLayersRange, 16); ++index) {
    x = layer(encoder, x, Layer("vision_tower.encoder.layers.", index));
  }
  tower.encoder = finish_stage(encoder, x);

  Builder b;
  x = b.input(width);
  const auto root = static_cast<float>(std::sqrt(width));
  if (config.flag("standardize", false)) {
    // Negated twice, the bias is subtracted.
    x = b.affine(b.scale(x, -root), {}, program::Tensor{"vision_tower.std_bias"});
    x = b.scale(b.affine(x, program::Tensor{"vision_tower.std_scale"}), -1);
  } else {
    x = b.scale(x, root);
  }
  return finish_gemma4(model, std::move(tower), b, x, processor, false);
}

Vision gemma4_unified_tower(const Multimodal& model) {
  const Config config = vision_config(model);
  const image::Gemma4 processor = read_gemma4_patches(config);
  const int width = config.integer("mm_embed_dim", kHiddenRange, 3840);
  const int count = config.integer("mm_posemb_size", {1, 1 << 20}, kGemma4MaxTokens);
  Tower tower{.patch_size = processor.patch * processor.pooling};
  if (tower.patch_size > kPatchRange.max) config.refuse("pooling_kernel_size", "is too large");
  tower.plan = [](const image::Layout&, int, TilePlan& plan) { plan_squares(plan, 1); };
  const auto table = [&](int axis) -> program::Tensor {
    return {.name = "embed_vision.pos_embedding",
            .first_row = axis,
            .total_rows = 2 * count,
            .interleave_rows = 1};
  };
  add_gemma4_positions(tower, table(0), table(1), count, width);

  Builder encoder;
  const LayerNorm norm{1e-5F};
  const PatchInput input = patch_input(encoder, tower);
  ValueId x = norm(encoder, input.pixels, "embed_vision.patch_ln1");
  x = embed_patches(encoder, x, width, "embed_vision.patch_dense", true);
  x = encoder.add(norm(encoder, x, "embed_vision.patch_ln2"), input.position);
  tower.encoder = finish_stage(encoder, norm(encoder, x, "embed_vision.pos_norm"));

  Builder b;
  return finish_gemma4(model, std::move(tower), b, b.input(width), processor, true);
}

}  // namespace plait::models
