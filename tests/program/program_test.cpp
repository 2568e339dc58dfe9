#include <gmock/gmock.h>

#include <cmath>
#include <random>
#include <set>

#include "program/builder.h"
#include "program/compile.h"
#include "program/format_choice.h"
#include "program/panel.h"
#include "program/quantize.h"

namespace plait::program {
namespace {
using testing::ElementsAre;

Program transformer(const std::vector<int>& windows, bool with_features = false) {
  Builder model;
  ValueId x = model.embed_tokens({"embedding"}, 100, 64);
  int layer = 0;
  for (const int window : windows) {
    const auto named = [&](const char* name) { return Tensor{name + std::to_string(layer)}; };
    ValueId in = model.rms_norm(x, named("norm"), 1e-5F);
    const ValueId query = model.linear(in, 64, named("q"));
    const ValueId key = model.linear(in, 32, named("k"));
    const ValueId value = model.linear(in, 32, named("v"));
    const ValueId mixed = model.attention(query, key, value, {4, 2, 16, 0.25F, window});
    x = model.add(x, model.linear(mixed, 64, named("o")));
    in = model.rms_norm(x, named("second_norm"), 1e-5F);
    const ValueId gate = model.activate(model.linear(in, 172, named("gate")), Activation::silu);
    const ValueId inner = model.multiply(gate, model.linear(in, 172, named("up")));
    x = model.add(x, model.linear(inner, 64, named("down")));
    ++layer;
  }
  if (with_features) model.output("features", x, Output::Rows::every_token);
  model.output(kLogits, model.unembed(x, 100, {"embedding"}));
  return std::move(model).finish();
}

std::string letters(const Stage& stage) {
  std::string text;
  for (const Op& op : stage.ops) text += "IEiNMHXAFYcCJGSVD"[op.index()];
  return text;
}

TEST(Compile, FusesALayerToSevenOpsAndDefersWhatFollowsTheLastAttention) {
  const Program program = compile(transformer({0, 0}));
  EXPECT_EQ(letters(program.body),
            "E"
            "NMAMNMM"
            "NMA");
  EXPECT_EQ(letters(program.output_stage),
            "MNMM"
            "M");
  EXPECT_EQ(program.carried.size(), 2);
}

TEST(Compile, KeepsInTheBodyWhatAnEveryTokenOutputNeeds) {
  EXPECT_EQ(letters(compile(transformer({0}, true)).output_stage), "M");
}

TEST(Compile, LeavesAloneAMatMulThatIsReadTwice) {
  Builder model;
  const ValueId matmul = model.linear(model.input(8), 8, {"w"});
  model.output("sum", model.add(model.activate(matmul, Activation::silu), matmul));
  EXPECT_EQ(letters(compile(std::move(model).finish()).output_stage), "MFC");
}

TEST(Compile, AScaleOfOneDoesNotStandInTheWayOfFusion) {
  const auto ops_with = [](float factor) {
    Builder model;
    const ValueId x = model.input(8);
    model.output("sum", model.add(model.scale(model.linear(x, 8, {"w"}), factor), x));
    return letters(compile(std::move(model).finish()).output_stage);
  };
  EXPECT_EQ(ops_with(1), "M");
  EXPECT_EQ(ops_with(0.5F), "MSC");
}

TEST(Compile, CountsATiedEmbeddingOnce) {
  EXPECT_EQ(transformer({0}).parameter_count(),
            100 * 64 + 2 * 64 + (2 * 64 + 2 * 32 + 3 * 172) * 64);
}

TEST(Compile, BuffersDoNotGrowWithDepth) {
  EXPECT_EQ(compile(transformer(std::vector(40, 0))).body.floats_per_row,
            compile(transformer(std::vector(4, 0))).body.floats_per_row);
}

TEST(Compile, DealsLayersIntoEqualGroupsOfOneWindowEach) {
  const Program program = compile(transformer({8, 8, 0, 8, 8, 0}));
  const CacheGroup full{0, 16, 16, 4};
  const CacheGroup sliding{8, 16, 16, 4};
  EXPECT_THAT(program.cache.groups, ElementsAre(full, sliding, sliding));
  std::set<std::pair<int, int>> places;
  for (const Op& op : program.body.ops) {
    if (const auto* layer = std::get_if<Attention>(&op)) {
      EXPECT_EQ(program.cache.groups[layer->cache_group].window, layer->shape.window);
      places.emplace(layer->cache_group, layer->cache_slot);
    }
  }
  EXPECT_EQ(places.size(), 6);
}

// These are the layers of Gemma 4 26B-A4B. No number of whole sliding layers fills a page that
// holds whole full layers.
TEST(Compile, PacksHeadsOfTwoSizesWithNoPadding) {
  Builder model;
  ValueId x = model.input(8);
  for (int layer = 0; layer < 30; ++layer) {
    const Attention::Shape shape =
        layer % 6 == 5 ? Attention::Shape{2, 2, 512, 1} : Attention::Shape{8, 8, 256, 1, 1024};
    x = model.linear(x, shape.heads * shape.head_size, {std::to_string(layer)});
    x = model.attention(x, x, x, shape);
  }
  model.output("out", x);
  std::vector<CacheGroup> expected(11, {1024, 256, 256, 20});
  expected[0] = {0, 512, 512, 10};
  EXPECT_EQ(compile(std::move(model).finish()).cache.groups, expected);
}

TEST(Compile, StoresKeysAndValuesOnceHoweverManyLayersReadThem) {
  Builder model;
  const ValueId shared = model.input(32);
  ValueId x = shared;
  for (int layer = 0; layer < 3; ++layer) x = model.attention(x, shared, shared, {2, 2, 16, 1});
  model.output("out", x);
  const Program program = compile(std::move(model).finish());
  EXPECT_THAT(program.cache.groups, ElementsAre(CacheGroup{0, 16, 16, 2}));
  EXPECT_TRUE(std::get<Attention>(program.body.ops[1]).stores);
  EXPECT_FALSE(std::get<Attention>(program.body.ops[3]).stores);
}

TEST(WeightFormat, TakesNoMoreBitsThanItsQuantsAndScales) {
  const auto bits_per_weight = [](const WeightFormat& format) {
    return 8.0 * static_cast<double>(format.panel_bytes(4096)) / (4096 * kPanelRows);
  };
  EXPECT_EQ(bits_per_weight(kQ4), 4.5);
  EXPECT_EQ(bits_per_weight(kQ8), 8.5);
  EXPECT_EQ(bits_per_weight({.bits = 6, .super_block = 256, .group = 16, .has_sub_scales = true}),
            6.5625);
}

// `with_hook` adds a matmul that only a second output needs, as a draft head does.
Program wide_model_at_q4(int key_width, bool with_hook = false) {
  Builder model;
  ValueId x = model.embed_tokens({"embedding"}, 100, 576);
  for (int layer = 0; layer < 20; ++layer) {
    const auto named = [&](const char* name) { return Tensor{name + std::to_string(layer)}; };
    const ValueId query = model.linear(x, 576, named("q"));
    const ValueId key = model.rms_norm(model.linear(x, key_width, named("k")), named("norm"), 1);
    const ValueId value = model.linear(x, key_width, named("v"));
    const ValueId mixed = model.attention(query, key, value, {9, key_width / 64, 64, 1});
    x = model.linear(model.linear(mixed, 4096, named("up")), 576, named("down"));
  }
  model.output(kLogits, model.unembed(x, 100, {"embedding"}));
  if (with_hook) model.output("features", model.linear(x, 100'000, {"hook"}));
  Program program = std::move(model).finish();
  choose_formats(program, Quantization::q4);
  return program;
}

std::vector<int> bits_of(const Program& program) {
  std::vector<int> bits;
  for (const char* name : {"embedding", "v0", "k0", "down19", "k15", "down8"}) {
    const auto name_of = [](const Weight& weight) { return weight.tensor.name; };
    bits.push_back(std::ranges::find(program.weights, name, name_of)->format.bits);
  }
  return bits;
}

TEST(ChooseFormats, WidensWhereAByteGainsMostAsFarAsTheBudgetAllows) {
  // Few keys and values cost little to widen.
  EXPECT_THAT(bits_of(wide_model_at_q4(64)), ElementsAre(6, 6, 6, 6, 6, 4));
  EXPECT_THAT(bits_of(wide_model_at_q4(576)), ElementsAre(6, 6, 5, 6, 6, 4));
  for (const int key_width : {64, 192, 576}) {
    double spare_bits = 0;
    for (const Weight& weight : wide_model_at_q4(key_width).weights) {
      if (weight.role != Weight::Role::projection) continue;
      spare_bits += 4.625 * weight.rows * weight.columns - 8.0 * weight.bytes();
    }
    EXPECT_GE(spare_bits, 0);
  }
}

TEST(ChooseFormats, GivesAnEmbeddingFewerBitsUnlessItIsTheLmHeadToo) {
  Builder model;
  const ValueId x = model.embed_tokens({"embedding"}, 100, 2048);
  model.output(kLogits, model.unembed(x, 100, {"lm_head"}));
  Program program = std::move(model).finish();
  choose_formats(program, Quantization::q4);
  EXPECT_EQ(program.weights.at(0).format, integer_format(4, 1024));
  EXPECT_EQ(program.weights.at(1).format, integer_format(6, 1024));
}

TEST(ChooseFormats, GivesADraftHeadsTapNoSay) {
  EXPECT_EQ(bits_of(wide_model_at_q4(576, true)), bits_of(wide_model_at_q4(576)));
}

TEST(Quantize, KeepsBlocksOfVeryDifferentSizesUnderOneScale) {
  const WeightFormat format = integer_format(4, 128);
  for (const float size : {1e-5F, 1.0F, 1e4F}) {
    std::vector<float> weights(format.super_block);  // The last block stays zero.
    for (int at = 0; at < 3 * kBlockColumns; ++at) {
      weights[at] = size * std::sin(static_cast<float>(at)) / (at < kBlockColumns ? 1.0F : 20.0F);
    }
    std::vector<std::byte> panel(format.panel_bytes(format.super_block));
    quantize_panel(format, weights, format.super_block, panel);
    std::vector<float> restored(format.super_block);
    read_row(format, panel.data(), 0, restored);
    for (int at = 0; at < format.super_block; ++at) {
      EXPECT_NEAR(restored[at], weights[at], size / (at < kBlockColumns ? 6 : 100)) << at;
    }
  }
}

TEST(Quantize, ErrsNoMoreThanPlainRoundingAndPadsWithZeros) {
  constexpr int kRows = 29;
  constexpr int kColumns = 172;
  std::mt19937 random(1);
  std::vector<float> weights(kRows * kColumns);
  for (float& weight : weights) weight = std::normal_distribution(0.0F, 0.05F)(random);
  std::fill_n(weights.begin(), kBlockColumns, 0.0F);

  for (const WeightFormat& format :
       {kF32, kF16, kQ8, kQ6, kQ4, integer_format(4, 192), integer_format(5, 64)}) {
    std::vector<std::byte> panel(format.panel_bytes(kColumns));
    quantize_panel(format, weights, kColumns, panel);
    double error = 0;
    double plain_error = 0;
    for (int row = 0; row < kPanelRows; ++row) {
      std::vector<float> restored(round_up(kColumns, kBlockColumns));
      read_row(format, panel.data(), row, restored);
      const int columns = row < kRows ? kColumns : 0;
      EXPECT_THAT(std::vector(restored.begin() + columns, restored.end()), testing::Each(0.0F));
      for (int column = 0; column < columns; ++column) {
        const float* source = &weights[row * kColumns];
        const int first = column / kBlockColumns * kBlockColumns;
        double maximum = 1e-30;
        for (int at = first; at < std::min(first + kBlockColumns, kColumns); ++at) {
          maximum = std::max<double>(maximum, std::abs(source[at]));
        }
        const double step = maximum / (std::pow(2, std::min(format.bits, 12) - 1) - 1);
        plain_error += std::pow(std::remainder(source[column], step), 2);
        error += std::pow(restored[column] - source[column], 2);
      }
    }
    EXPECT_LT(error, plain_error * (format.bits < 8 ? 0.9 : 1.05)) << format.bits << " bits";
  }
}

}  // namespace
}  // namespace plait::program
