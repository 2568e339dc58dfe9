// Qwen2-VL: a tile of any shape goes through layers with 2D RoPE, and an MLP merges each square of
// patches. Qwen2.5-VL has Llama's norms and MLPs, and window attention in most layers. Qwen3-VL
// adds an interpolated table of positions, and mergers for some earlier layers (DeepStack), which
// Qwen3.5 leaves out again.
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cmath>

#include "models/families/llama.h"
#include "models/vision/blocks/tower_attention.h"
#include "models/vision/towers/registry.h"

namespace plait::models {
namespace {

constexpr float kQwenEpsilon = 1e-6F;
constexpr int kMaxDeepStackLayers = 16;

// The patches go by windows, and in those by squares. The last windows may be cut short.
void plan_qwen_tile(TilePlan& plan, int merge, int window) {
  const int rows = plan.grid.height / merge;
  const int columns = plan.grid.width / merge;
  const auto add_square = [&](int row, int column) {
    for (int at = 0; at < merge * merge; ++at) {
      plan.sources.push_back(static_cast<int>(plan.patches.size()));
      plan.patches.push_back({row * merge + at / merge, column * merge + at % merge});
    }
    plan.targets.push_back(row * columns + column);
  };
  for (int top = 0; top < rows; top += window) {
    for (int left = 0; left < columns; left += window) {
      const int height = std::min(window, rows - top);
      const int width = std::min(window, columns - left);
      for (int at = 0; at < height * width; ++at) add_square(top + at / width, left + at % width);
      plan.windows.push_back(height * width * merge * merge);
    }
  }
}

// Bilinear interpolation, in which the table's corners are the tile's.
void add_qwen_positions(Tower& tower, int count, int width) {
  const int table = add_table(tower, {"visual.pos_embed.weight"}, count, width);
  const auto side = static_cast<int>(std::sqrt(count));
  const auto taps = [side](int index, int length) {
    const float at = static_cast<float>(index) * static_cast<float>(side - 1) /
                     static_cast<float>(std::max(length - 1, 1));
    const int low = std::min(static_cast<int>(at), side - 1);
    const float share = at - static_cast<float>(low);
    return std::array{std::pair(low, 1 - share), std::pair(std::min(low + 1, side - 1), share)};
  };
  tower.position_width = width;
  tower.position = [=](const TowerTables& tables, const TilePlan& plan, int row,
                       std::span<float> out) {
    std::ranges::fill(out, 0.0F);
    for (const auto& [y, of_row] : taps(plan.patches[row].row, plan.grid.height)) {
      for (const auto& [x, of_column] : taps(plan.patches[row].column, plan.grid.width)) {
        add_table_row(tables[table], y * side + x, out, of_row * of_column);
      }
    }
  };
}

// What the towers have in common. It records the encoder first, and then the projector.
struct QwenTower {
  QwenTower(const Multimodal& whole, std::string_view defaults, std::string_view width_key,
            std::string_view output_key)
      : model(whole),
        config(vision_config(model).with_defaults(defaults).with_defaults(R"({"num_heads": 16})")),
        width(config.integer(width_key, kHiddenRange)),
        layers(config.integer(config.either("num_hidden_layers", "depth"), kLayersRange)),
        merge(config.integer("spatial_merge_size", kMergeRange, 2)),
        attention(
            read_tower_attention(config, config.either("num_attention_heads", "num_heads"), width)),
        tower{.patch_size = config.integer("patch_size", kPatchRange),
              .merged_rows = merge * merge} {
    const int wanted = model.hparams.hidden_size;
    if (config.integer(output_key, kHiddenRange, wanted) != wanted) {
      config.refuse(output_key, fmt::format("must be the text model's hidden_size, {}", wanted));
    }
    const int size = attention.shape.head_size;
    if (size % 4 != 0) config.refuse("num_heads", "must make heads whose size is a multiple of 4");
    const std::vector<float> half = plain_frequencies(read_axial_theta(config, 10000), size / 2);
    for (const Axis axis : {Axis::row, Axis::column}) add_axis(attention.full_rope, axis, half);
    attention.qkv_bias = attention.output_bias = true;
    attention.module = "attn";
    attention.output_name = "proj";
    if (!stated_settings(model).flag("split_qkv", false)) attention.stacked_name = "qkv";
    use_windows(image::kMaxSide);
  }

  void use_windows(int side) {  // In tokens.
    tower.plan = [side, square = merge](const image::Layout&, int, TilePlan& plan) {
      plan_qwen_tile(plan, square, side);
    };
  }

  // The convolution spans several frames of a video, and an image stands for each of them.
  ValueId embed(Builder& b, bool bias) const {
    const int frames = config.integer("temporal_patch_size", {1, 16}, 2);
    const int plane = tower.patch_size * tower.patch_size;
    std::vector<int> order(static_cast<size_t>(image::kChannels) * frames * plane);
    for (int at = 0; at < std::ssize(order); ++at) {
      order[at] = at / (frames * plane) * plane + at % plane;
    }
    const PatchInput input = patch_input(b, tower);
    const ValueId x =
        embed_patches(b, b.gather(input.pixels, order), width, "visual.patch_embed.proj", bias);
    return tower.position_width > 0 ? b.add(x, input.position) : x;
  }

  // Gives the output of each layer. Those that `is_full` declines attend within windows.
  std::vector<ValueId> encode(Builder& b, ValueId x, const Normalizer& norm, const Block& mlp,
                              const std::function<bool(int layer)>& is_full = {}) const {
    std::vector<ValueId> states;
    for (int index = 0; index < layers; ++index) {
      Attention own = attention;
      own.shape.in_windows = is_full && !is_full(index);
      x = llama_layer(norm, own, mlp, {"norm1", "norm2"})(b, x, Layer("visual.blocks.", index));
      states.push_back(x);
    }
    return states;
  }

  ValueId project(Builder& b, ValueId x, const std::string& first,
                  const std::string& second) const {
    x = b.activate(linear(b, x, b.width(x), first, true), program::Activation::gelu_erf);
    return linear(b, x, model.hparams.hidden_size, second, true);
  }

  Vision finish(Builder& projector, ValueId rows, int deepstack_layers = 0) {
    tower.projector = finish_stage(projector, rows);
    image::Qwen2Vl processor{.patch = tower.patch_size, .merge = merge};
    const Config stated = stated_settings(model);
    for (auto [key, pixels] : {std::pair{"min_pixels", &processor.min_pixels},
                               std::pair{"max_pixels", &processor.max_pixels}}) {
      *pixels = stated.integer(key, {1, INT_MAX}, static_cast<int>(*pixels));
    }
    return {std::move(tower),
            processor,
            {.placeholder = read_placeholder(model),
             .positions = ImageTokens::Positions::grid,
             .deepstack_layers = deepstack_layers}};
  }

  const Multimodal& model;
  Config config;
  int width;
  int layers;
  int merge;
  Attention attention;
  Tower tower;
};

Vision finish_qwen2(QwenTower& qwen, const Normalizer& norm, const Block& mlp,
                    const std::function<bool(int layer)>& is_full = {}) {
  Builder encoder;
  ValueId x = qwen.encode(encoder, qwen.embed(encoder, false), norm, mlp, is_full).back();
  qwen.tower.encoder = finish_stage(encoder, norm(encoder, x, "visual.merger.ln_q"));

  Builder b;
  x = b.input(qwen.tower.projector_input_width());
  return qwen.finish(b, qwen.project(b, x, "visual.merger.mlp.0", "visual.merger.mlp.2"));
}

// The encoder's row has its result, and then the output of each layer that DeepStack takes.
Vision record_qwen3(const Multimodal& model, bool has_deepstack) {
  QwenTower qwen(model, R"({"depth": 27, "hidden_size": 1152, "patch_size": 16,
                            "deepstack_visual_indexes": [8, 16, 24]})",
                 "hidden_size", "out_hidden_size");
  const Config& config = qwen.config;
  const LayerNorm norm{kQwenEpsilon};
  const PlainMlp mlp{.inner_size = config.integer("intermediate_size", kFeedForwardRange, 4304),
                     .activation = read_tower_activation(config, "hidden_act", "gelu_pytorch_tanh"),
                     .bias = true,
                     .names = {.up = "linear_fc1", .down = "linear_fc2"}};
  add_qwen_positions(qwen.tower, config.integer("num_position_embeddings", {1, 1 << 16}, 2304),
                     qwen.width);
  std::vector<int> taken;
  if (has_deepstack) taken = config.integers("deepstack_visual_indexes", {0, kLayersRange.max});
  if (std::ssize(taken) > kMaxDeepStackLayers) {
    config.refuse("deepstack_visual_indexes",
                  fmt::format("lists over {} layers", kMaxDeepStackLayers));
  }

  Builder encoder;
  const std::vector<ValueId> states = qwen.encode(encoder, qwen.embed(encoder, true), norm, mlp);
  ValueId row = norm(encoder, states.back(), "visual.merger.norm");
  std::vector<Layer> mergers;
  for (int layer = 0; layer < qwen.layers && std::ssize(mergers) < model.hparams.layers; ++layer) {
    const auto found = std::ranges::find(taken, layer);
    if (found == taken.end()) continue;
    mergers.emplace_back("visual.deepstack_merger_list.", static_cast<int>(found - taken.begin()));
    row = encoder.concatenate(row, states[layer]);
  }
  qwen.tower.encoder = finish_stage(encoder, row);

  Builder b;
  const ValueId square = b.input(qwen.tower.projector_input_width());
  const auto part = [&](int index) {
    return b.slice(square, index * qwen.width, qwen.width, qwen.tower.merged_rows);
  };
  row = qwen.project(b, part(0), "visual.merger.linear_fc1", "visual.merger.linear_fc2");
  for (int level = 0; const Layer& merger : mergers) {
    const ValueId x = norm(b, part(++level), merger / "norm");
    row = b.concatenate(row, qwen.project(b, x, merger / "linear_fc1", merger / "linear_fc2"));
  }
  return qwen.finish(b, row, static_cast<int>(mergers.size()));
}

}  // namespace

Vision qwen2_vl_tower(const Multimodal& model) {
  QwenTower qwen(model, R"({"depth": 32, "embed_dim": 1280, "patch_size": 14})", "embed_dim",
                 "hidden_size");
  const Config& config = qwen.config;
  const double ratio =
      config.number("mlp_ratio", {1.0 / qwen.width, kFeedForwardRange.max / qwen.width}, 4);
  return finish_qwen2(
      qwen, LayerNorm{kQwenEpsilon},
      PlainMlp{.inner_size = std::max(static_cast<int>(qwen.width * ratio), 1),
               .activation = read_tower_activation(config, "hidden_act", "quick_gelu"),
               .bias = true,
               .names = {.up = "fc1", .down = "fc2"}});
}

Vision qwen2_5_vl_tower(const Multimodal& model) {
  QwenTower qwen(model, R"({"depth": 32, "hidden_size": 3584, "patch_size": 14, "window_size": 112,
                            "fullatt_block_indexes": [7, 15, 23, 31]})",
                 "hidden_size", "out_hidden_size");
  const Config& config = qwen.config;
  const int token = qwen.merge * qwen.tower.patch_size;
  qwen.use_windows(config.integer("window_size", {1.0 * token, image::kMaxSide}) / token);
  const std::vector<int> full = config.integers("fullatt_block_indexes", {0, kLayersRange.max});
  return finish_qwen2(
      qwen, RmsNorm{kQwenEpsilon},
      GatedMlp{.inner_size = config.integer("intermediate_size", kFeedForwardRange, 3420),
               .activation = read_tower_activation(config, "hidden_act", "silu"),
               .bias = true},
      [&](int layer) { return std::ranges::count(full, layer) > 0; });
}

Vision qwen3_vl_tower(const Multimodal& model) { return record_qwen3(model, true); }

Vision qwen3_5_tower(const Multimodal& model) { return record_qwen3(model, false); }

}  // namespace plait::models
