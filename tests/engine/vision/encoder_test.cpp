// The encoder against its tower's two programs, each run whole in the plain way.
#include "engine/vision/encoder.h"

#include <gmock/gmock.h>

#include <atomic>
#include <numeric>
#include <random>

#include "backend/cpu/cpu_backend.h"
#include "backend/ranks/shard_backend.h"
#include "backend/split/split_backend.h"
#include "program/builder.h"
#include "program/compile.h"
#include "program/quantize.h"

namespace plait::engine {
namespace {
using models::TilePlan;
using namespace std::chrono_literals;

constexpr int kToyPatch = 2;
constexpr int kToyWidth = 24;
constexpr int kToyWindow = 16;  // Windows in whole pages have the bits of sequences of their own.
constexpr image::Bounds kToyBounds{.tile_pixels = 4 * 1024, .tile_side = 64};

class ToyWeights final : public program::WeightSource {
 public:
  void read(const program::Weight& weight, int first, std::span<std::byte> out) const override {
    for (; !out.empty(); ++first, out = out.subspan(weight.panel_bytes())) {
      std::minstd_rand random(std::hash<std::string>()(weight.tensor.name) % 1000 + first + 1);
      const int rows = std::min(program::kPanelRows, weight.rows - first * program::kPanelRows);
      std::vector<float> floats(rows * weight.columns);
      for (float& each : floats) each = static_cast<float>(random() % 201) / 200 - 0.5F;
      if (weight.role == program::Weight::Role::vector) {
        std::ranges::copy(std::as_bytes(std::span(floats)), out.begin());
      } else {
        program::quantize_panel(weight.format, floats, weight.columns, out);
      }
    }
  }
};

program::Program compiled_at_q8(program::Builder b, program::ValueId rows) {
  b.output(models::kTowerRows, rows, program::Output::Rows::every_token);
  program::Program recorded = std::move(b).finish();
  for (program::Weight& weight : recorded.weights) {
    if (weight.role == program::Weight::Role::projection) weight.format = program::kQ8;
  }
  return program::compile(std::move(recorded));
}

// It has a class token, merges patches that lie far apart, ends a tile with a separator, and fills
// the tokens backwards.
void plan_toy_tile(TilePlan& plan, bool has_windows) {
  const auto patches = static_cast<int>(plan.grid.area());
  for (int at = 0; at < patches; ++at) {
    plan.patches.push_back({at / plan.grid.width, at % plan.grid.width});
  }
  plan.patches.push_back({-1, -1});
  for (int left = patches + 1; has_windows && left > 0; left -= kToyWindow) {
    plan.windows.push_back(std::min(left, kToyWindow));
  }
  for (int at = 0; at < patches / 2; ++at) {
    plan.sources.insert(plan.sources.end(), {at + patches / 2, at});
  }
  plan.sources.insert(plan.sources.end(), 2, TilePlan::separator(0));
  for (int token = patches / 2; token >= 0; --token) plan.targets.push_back(token);
}

models::Tower toy_tower(int layers, bool has_windows = false) {
  program::Builder b;
  program::ValueId x = b.linear(b.input(3 * kToyPatch * kToyPatch), kToyWidth, {"patches"});
  for (int layer = 0; layer < layers; ++layer) {
    const auto project = [&](program::ValueId in, const std::string& name) {
      return b.linear(in, kToyWidth, {name + std::to_string(layer)});
    };
    const program::ValueId normed = b.layer_norm(x, {"gain"}, {"bias"}, 1e-5F);
    const program::ValueId query = project(normed, "q");
    const program::ValueId key = project(normed, "k");
    const program::Attention::Shape shape{.heads = 2,
                                          .kv_heads = 2,
                                          .head_size = 12,
                                          .scale = 1,
                                          .causal = false,
                                          .in_windows = has_windows};
    const program::Rope rope{.frequencies = {1, 0.1F}, .axes = {1, 2}};
    x = b.add(x, project(b.attention(query, key, project(normed, "v"), shape, rope), "o"));
  }
  program::Builder after;
  const program::ValueId rows = after.linear(after.input(2 * kToyWidth), 10, {"projector"});
  return {
      .encoder = compiled_at_q8(std::move(b), x),
      .projector = compiled_at_q8(std::move(after), rows),
      .tables = {{{"separator"}, program::Weight::Role::vector, 1, 2 * kToyWidth}},
      .patch_size = kToyPatch,
      .merged_rows = 2,
      .plan = [=](const image::Layout&, int, TilePlan& plan) { plan_toy_tile(plan, has_windows); }};
}

struct ToyImage {
  explicit ToyImage(const std::vector<image::Size>& sizes) : layout{.tiles = sizes} {
    for (const image::Size size : sizes) {
      const int tokens = static_cast<int>(size.area()) / (2 * kToyPatch * kToyPatch) + 1;
      layout.pieces.push_back({.tokens = tokens, .tile = static_cast<int>(tiles.size())});
      layout.tokens += tokens;
      std::minstd_rand random(layout.tokens);
      std::vector<float> levels(image::kChannels * size.area());
      for (float& level : levels) level = static_cast<float>(random() % 256);
      tiles.emplace_back(std::move(levels), size, image::Normalization());
    }
  }

  image::Layout layout;
  std::vector<image::Tile> tiles;
};

class Encoding : public testing::Test {
 protected:
  // Runs a program on all of its rows at once. Each of `sequences` starts at position 0.
  std::vector<float> run_whole(const program::Program& program, std::span<const float> input,
                               const std::vector<int>& sequences,
                               std::span<const backend::RopePosition> positions = {}) {
    const int rows = std::reduce(sequences.begin(), sequences.end());
    const auto executor =
        cpu_->bind(program, cpu_->load(program, ToyWeights(), {}), {rows, 0, rows});
    std::vector<std::vector<std::vector<PageId>>> tables(sequences.size(), {{}});
    backend::Batch batch{.tokens = std::vector<TokenId>(rows), .input = input};
    for (int first = 0; const int count : sequences) {
      std::vector<std::vector<PageId>>& own = tables[batch.segments.size()];
      own.assign(1, std::vector<PageId>(count));
      std::iota(own[0].begin(), own[0].end(), first);
      batch.segments.push_back({0, count, own});
      if (!positions.empty())
        batch.segments.back().rope_positions = positions.subspan(first, count);
      first += count;
    }
    executor->submit(batch);
    std::vector<float> results;
    for (int row = 0; row < rows; ++row) {
      std::ranges::copy(executor->read(models::kTowerRows)[row], std::back_inserter(results));
    }
    return results;
  }

  std::vector<float> plainly(const models::Tower& tower, const ToyImage& image) {
    const models::TowerTables tables = models::read_tables(tower, ToyWeights());
    const int width = ImageEncoder::row_width(tower);
    std::vector<float> all(image.layout.tokens * width);
    for (int tile = 0; tile < std::ssize(image.tiles); ++tile) {
      const TilePlan plan = models::plan_tile(tower, image.layout, tile);
      std::vector<backend::RopePosition> positions;
      for (const auto [row, column] : plan.patches) positions.push_back({0, row, column});
      std::vector<float> input(plan.patches.size() * tower.encoder_input_width());
      models::fill_encoder_rows(tower, tables, plan, image.tiles[tile], 0, input);
      const std::vector whole = {static_cast<int>(plan.patches.size())};
      const std::vector<float> encoded =
          run_whole(tower.encoder, input, plan.windows.empty() ? whole : plan.windows, positions);
      input.resize(plan.targets.size() * tower.projector_input_width());
      models::fill_projector_rows(tower, tables, plan, encoded.data(), kToyWidth, 0, input);
      const std::vector<float> rows =
          run_whole(tower.projector, input, {static_cast<int>(plan.targets.size())});
      for (int row = 0; const int token : plan.targets) {
        std::copy_n(&rows[width * row++], width, &all[token * width]);
      }
    }
    return all;
  }

  std::vector<float> encode(ImageEncoder& encoder, const ToyImage& image,
                            std::chrono::duration<double> slice) {
    std::vector<float> rows(image.layout.tokens * 10);
    encoder.start(image.layout, image.tiles, rows);
    for (slices_ = 1; !encoder.advance(slice);) ++slices_;
    return rows;
  }

  ThreadPool pool_{2};
  std::unique_ptr<backend::Backend> cpu_ = backend::make_cpu_backend(pool_);
  int slices_ = 0;
};

TEST_F(Encoding, GivesTheBitsOfWholeTilesInSlicesOfAnyLength) {
  const ToyImage image({{44, 52}, {4, 2}, {20, 16}});
  for (const models::Tower& tower : {toy_tower(2), toy_tower(2, true), toy_tower(0)}) {
    const std::vector<float> expected = plainly(tower, image);
    ImageEncoder encoder(*cpu_, pool_, tower, {kToyBounds}, ToyWeights());
    EXPECT_EQ(encode(encoder, image, 1h), expected);
    EXPECT_EQ(slices_, 1);
    EXPECT_EQ(encode(encoder, image, 0s), expected);
  }
}

TEST_F(Encoding, CanStopAfterSixteenRowsOfOneLayer) {
  const models::Tower tower = toy_tower(3);
  ImageEncoder encoder(*cpu_, pool_, tower, {kToyBounds}, ToyWeights());
  encode(encoder, ToyImage({{32, 16}}), 0s);
  EXPECT_GE(slices_, 3 * 2 * 128 / 16);
}

TEST_F(Encoding, FillsItsSlicesAndDoesNotOverrunThem) {
  std::atomic<int> rows = 0;
  const auto clock = [&] { return std::chrono::steady_clock::time_point(rows.load() * 1ms); };
  models::Tower tower = toy_tower(0);
  tower.position = [&](const auto&, const auto&, int, auto) { ++rows; };
  const ToyImage image({{64, 64}});
  std::vector<float> results(image.layout.tokens * 10);
  ImageEncoder encoder(*cpu_, pool_, tower, {kToyBounds}, ToyWeights());
  encoder.start(image.layout, image.tiles, results);
  for (bool is_done = false; !is_done; ++slices_) {
    const int before = rows;
    is_done = encoder.advance(200ms, clock);
    EXPECT_LE(rows - before, 200);
  }
  EXPECT_EQ(slices_, 6);
}

TEST_F(Encoding, AnAbandonedImageLeavesNoTrace) {
  const models::Tower tower = toy_tower(2);
  const ToyImage large({{32, 32}});
  const ToyImage small({{10, 12}});
  ImageEncoder encoder(*cpu_, pool_, tower, {kToyBounds}, ToyWeights());
  std::vector<float> unfinished(large.layout.tokens * 10);
  encoder.start(large.layout, large.tiles, unfinished);
  for (int slice = 0; slice < 40; ++slice) ASSERT_FALSE(encoder.advance(0s));
  encoder.abandon();
  EXPECT_FALSE(encoder.is_busy());
  EXPECT_EQ(encode(encoder, small, 1h), plainly(tower, small));
  EXPECT_THAT(unfinished, testing::Each(0));
}

TEST_F(Encoding, ALargerTileCostsOnlyItsResidualStreamAndOneLayersKeysAndValues) {
  const auto bytes = [&](int layers, int patches) {
    const image::Bounds bounds{.tile_pixels = patches * kToyPatch * kToyPatch};
    return ImageEncoder::footprints(*cpu_, toy_tower(layers), {bounds}).at(0).buffers_bytes;
  };
  // A row is padded to 32 floats, and a value to 16 halves. The rest is the tile's plan.
  EXPECT_EQ(bytes(9, 4096) - bytes(9, 1024), 3072 * (32 * 4 + 2 * (12 + 16) * 2 + 48));
  EXPECT_EQ(bytes(9, 1024), bytes(3, 1024));
}

TEST_F(Encoding, RunsWholeOnEitherDeviceOfOneRank) {
  const models::Tower tower = toy_tower(2);
  const ToyImage image({{10, 12}});
  backend::ShardBackend ranks(backend::make_split_backend(backend::make_cpu_backend(pool_),
                                                          backend::make_cpu_backend(pool_)),
                              3);
  for (const bool on_cpu : {false, true}) {
    const auto places = ImageEncoder::footprints(ranks, tower, {kToyBounds, on_cpu});
    ASSERT_EQ(places.size(), 2);
    EXPECT_EQ(places[1].weights_bytes == 0, on_cpu);
    ImageEncoder encoder(ranks, pool_, tower, {kToyBounds, on_cpu}, ToyWeights());
    EXPECT_EQ(encode(encoder, image, 1h), plainly(tower, image));
  }
}

}  // namespace
}  // namespace plait::engine
