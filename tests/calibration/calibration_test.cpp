// Error feedback against plain formulas in float64, and whole programs layer by layer.
#include <gmock/gmock.h>

#include <cmath>
#include <numeric>
#include <random>

#include "calibration/calibrator.h"
#include "calibration/rounding.h"
#include "program/builder.h"
#include "program/compile.h"
#include "program/format_choice.h"
#include "program/panel.h"

namespace plait::calibration {
namespace {

using program::kPanelRows;
using program::Weight;
using program::WeightFormat;

std::vector<float> noise(size_t count, unsigned seed) {
  std::minstd_rand random(seed + 1);
  std::vector<float> values(count);
  for (float& value : values) {
    for (int term = 0; term < 4; ++term) value += static_cast<float>(random() % 2001) / 2000 - 0.5F;
  }
  return values;
}

constexpr int kColumns = 192;

// Eight directions carry most of each input, as a few do in a real model.
std::vector<float> correlated_inputs(int tokens, unsigned seed) {
  constexpr int kDirections = 8;
  const std::vector<float> directions = noise(size_t{kDirections} * kColumns, 0);
  const std::vector<float> amounts = noise(size_t{kDirections} * tokens, seed);
  std::vector<float> inputs = noise(size_t{kColumns} * tokens, seed + 100);
  for (size_t at = 0; at < inputs.size(); ++at) {
    for (int each = 0; each < kDirections; ++each) {
      inputs[at] += 2 * amounts[at / kColumns * kDirections + each] *
                    directions[size_t{kColumns} * each + at % kColumns];
    }
  }
  return inputs;
}

class Rounding : public testing::Test {
 protected:
  std::vector<Feedback> feedback_for(std::vector<float> inputs, int max_span = kColumns,
                                     float first_emphasis = 1) {
    Hessian hessian(kColumns, max_span);
    std::vector<float> emphases(inputs.size() / kColumns, 1);
    emphases[0] = first_emphasis;
    hessian.add({inputs.data(), kColumns, kColumns}, emphases, workers_);
    return std::move(hessian).factor(workers_);
  }

  std::vector<std::byte> rounded(const WeightFormat& format, std::span<const Feedback> spans) {
    std::vector<float> floats(weights_.size());
    program::quantize_panel(program::kF32, weights_, kColumns,
                            std::as_writable_bytes(std::span(floats)));
    std::vector<std::byte> panel(format.panel_bytes(kColumns));
    round_panel(format, floats, spans, 16, workers_, panel.data());
    return panel;
  }

  // By default, on inputs that calibration has not seen.
  double output_error(const WeightFormat& format, std::span<const std::byte> panel,
                      const std::vector<float>& inputs = correlated_inputs(64, 2)) const {
    double sum = 0;
    std::vector<float> row(kColumns);
    for (int index = 0; index < kPanelRows; ++index) {
      program::read_row(format, panel.data(), index, row);
      for (size_t first = 0; first < inputs.size(); first += kColumns) {
        double miss = 0;
        for (int at = 0; at < kColumns; ++at)
          miss += (row[at] - weights_[index * kColumns + at]) * inputs[first + at];
        sum += miss * miss;
      }
    }
    return sum;
  }

  ThreadPool pool_{2};
  Workers workers_{*backend::choose_instruction_set().kernels(), pool_};
  std::vector<float> weights_ = noise(size_t{kPanelRows} * kColumns, 7);
};

TEST_F(Rounding, TheFactorGivesBackTheCorrelations) {
  const std::vector<float> inputs = correlated_inputs(256, 1);
  const Feedback feedback = feedback_for(inputs).at(0);
  const auto share = [&](int later, int column) -> double {
    if (later <= column) return later == column ? 1 : 0;
    const int block = column / kBlock;
    const int rest = kColumns - (block + 1) * kBlock;
    const float* shares = feedback.shares_of(block);
    if (later / kBlock == block) return shares[column % kBlock * kBlock + later % kBlock];
    return shares[kTile + column % kBlock * rest + later - (block + 1) * kBlock];
  };
  std::vector<double> rebuilt;
  std::vector<double> moments;
  for (int row = 0; row < kColumns; ++row) {
    for (int column = row % 5; column < row; column += 5) {
      double& product = rebuilt.emplace_back();
      for (int at = 0; at <= column; ++at)
        product += share(row, at) * share(column, at) * feedback.importance[at];
      double& moment = moments.emplace_back();
      for (size_t first = 0; first < inputs.size(); first += kColumns) {
        moment +=
            double{inputs[first + feedback.order[row]]} * inputs[first + feedback.order[column]];
      }
    }
  }
  // The factor is of a multiple of the moments.
  const auto largest = std::ranges::max_element(moments) - moments.begin();
  for (size_t at = 0; at < moments.size(); ++at) {
    ASSERT_NEAR(rebuilt[at] / rebuilt[largest], moments[at] / moments[largest], 1e-4);
  }
}

TEST_F(Rounding, FeedbackHalvesTheErrorOfPlainRounding) {
  for (const int max_span : {kColumns, 64}) {
    const std::vector<Feedback> spans = feedback_for(correlated_inputs(4096, 1), max_span);
    for (const int bits : {2, 3, 4, 5, 6}) {
      for (const int super_block : {32, 96}) {
        const WeightFormat format = program::integer_format(bits, super_block);
        std::vector<std::byte> plain(format.panel_bytes(kColumns));
        program::quantize_panel(format, weights_, kColumns, plain);
        EXPECT_LT(output_error(format, rounded(format, spans)), output_error(format, plain) / 2)
            << bits << " bits, super-block " << super_block << ", span " << max_span;
      }
    }
  }
}

TEST_F(Rounding, AnEmphasizedOrMassiveTokenComesOutNearlyExact) {
  const WeightFormat format = program::integer_format(4, 96);
  const std::vector<float> sink = noise(kColumns, 11);
  const auto error_at_sink = [&](float size, float emphasis) {
    std::vector<float> inputs = noise(size_t{kColumns} * 256, 3);
    for (int at = 0; at < kColumns; ++at) inputs[at] = size * sink[at];
    return output_error(format, rounded(format, feedback_for(inputs, kColumns, emphasis)), sink);
  };
  EXPECT_LT(error_at_sink(1, 12), error_at_sink(1, 1) / 5);
  EXPECT_LT(error_at_sink(300, 1), error_at_sink(1, 1) / 5);
}

// At two bits, the least squared error would leave them about 9% too small.
TEST_F(Rounding, WeightsKeepTheirSize) {
  const WeightFormat format = program::integer_format(2, 96);
  const auto panel = rounded(format, without_feedback(kColumns));
  std::vector<float> all(weights_.size());
  for (int index = 0; index < kPanelRows; ++index) {
    program::read_row(format, panel.data(), index,
                      std::span(all).subspan(size_t{kColumns} * index, kColumns));
  }
  const auto dot = [&](const std::vector<float>& other) {
    return std::inner_product(weights_.begin(), weights_.end(), other.begin(), 0.0);
  };
  EXPECT_NEAR(dot(all) / dot(weights_), 1, 0.03);
}

TEST_F(Rounding, InputsOfZerosOrNaNsTeachNothing) {
  const WeightFormat format = program::integer_format(4, 96);
  const auto untaught = rounded(format, without_feedback(kColumns));
  for (const float value : {0.0F, NAN, INFINITY}) {
    const auto panel =
        rounded(format, feedback_for(std::vector<float>(size_t{16} * kColumns, value)));
    EXPECT_NEAR(output_error(format, panel) / output_error(format, untaught), 1, 0.01) << value;
  }
}

TEST_F(Rounding, ZerosStayZeros) {
  std::ranges::fill(weights_, 0.0F);
  const std::vector<Feedback> spans = feedback_for(correlated_inputs(64, 1));
  for (const int super_block : {32, 96}) {
    const WeightFormat format = program::integer_format(2, super_block);
    EXPECT_EQ(output_error(format, rounded(format, spans)), 0);
  }
}

class NoiseWeights final : public program::WeightSource {
 public:
  void read(const Weight& weight, int first_panel, std::span<std::byte> out) const override {
    for (int panel = first_panel; !out.empty(); ++panel, out = out.subspan(weight.panel_bytes())) {
      const int rows = std::min(kPanelRows, weight.rows - panel * kPanelRows);
      const auto seed =
          static_cast<unsigned>(weight.tensor.name.back() * weight.tensor.name[0] + panel);
      const std::vector<float> values = noise(static_cast<size_t>(rows) * weight.columns, seed);
      if (weight.role == Weight::Role::vector) {
        std::ranges::copy(std::as_bytes(std::span(values)), out.begin());
      } else {
        program::quantize_panel(weight.format, values, weight.columns, out);
      }
    }
  }
};

// The embedding skips to the last layer, and no width is a whole number of blocks.
program::Program three_layers() {
  program::Builder model;
  const program::ValueId first = model.embed_tokens({"embedding"}, 50, 90);
  program::ValueId x = first;
  for (int layer = 0; layer < 3; ++layer) {
    const auto named = [&](const char* name) {
      return program::Tensor{name + std::to_string(layer)};
    };
    const program::ValueId in = model.rms_norm(x, named("norm"), 1e-5F);
    const program::ValueId query = model.linear(in, 48, named("q"));
    const program::ValueId key = model.linear(in, 16, named("k"));
    const program::ValueId value = model.linear(in, 16, named("v"));
    const program::ValueId mixed = model.attention(query, key, value, {3, 1, 16, 0.01F});
    x = model.add(layer == 2 ? model.add(x, first) : x, model.linear(mixed, 90, named("o")));
  }
  model.output(program::kLogits, model.unembed(x, 50, {"embedding"}));
  program::Program recorded = std::move(model).finish();
  choose_formats(recorded, program::Quantization::q3);
  return compile(std::move(recorded));
}

TEST(Calibration, EachLayerHoldsOnlyItsOwnWeightsAndEachMatrixIsListedOnce) {
  const program::Program whole = three_layers();
  std::vector<std::string> listed;
  const std::vector<Layer> layers = cut_into_layers(whole);
  ASSERT_EQ(layers.size(), 3);
  for (const Layer& layer : layers) {
    EXPECT_LE(layer.program.weights.size(), 7);
    for (const Layer::Input& input : layer.inputs) {
      for (const program::WeightId id : input.weights) listed.push_back(whole[id].tensor.name);
      if (listed.back() == "o0") continue;  // The cut puts it in the second layer.
      EXPECT_EQ(input.feeds_attention, listed.back().starts_with('v')) << listed.back();
    }
  }
  EXPECT_THAT(listed, testing::UnorderedElementsAre("embedding", "q0", "k0", "v0", "o0", "q1", "k1",
                                                    "v1", "o1", "q2", "k2", "v2", "o2"));
}

TEST(Calibration, TheBytesDependOnTheTextButNotOnThreadsOrInstructions) {
  const program::Program whole = three_layers();
  const auto calibrate = [&](int threads, std::string_view instructions, int stride) {
    std::vector<TokenId> text(100);
    for (int at = 0; at < std::ssize(text); ++at) text[at] = at * stride % 50;
    ThreadPool pool(threads);
    const NoiseWeights source;
    const Effort effort{64, 64, 4};
    Calibrator calibrator(whole, source, cut_into_windows(text, {}, 32, effort), effort, pool,
                          backend::choose_instruction_set(instructions));
    std::vector<std::byte> all;
    for (const Weight& weight : calibrator.weights()) {
      calibrator.prepare(weight);
      all.resize(all.size() + weight.bytes());
      calibrator.read(weight, 0, std::span(all).last(weight.bytes()));
    }
    return all;
  };
  const std::vector<std::byte> expected = calibrate(1, "portable", 7);
  for (const std::string_view name : backend::cpu_instruction_sets()) {
    EXPECT_TRUE(calibrate(3, name, 7) == expected) << name;
  }
  EXPECT_FALSE(calibrate(1, "portable", 11) == expected);
}

TEST(Calibration, WindowsComeFromAllOfTheText) {
  std::vector<TokenId> text(1000);
  for (int at = 0; at < std::ssize(text); ++at) text[at] = at;
  const std::vector<TokenId> opening = {-1};
  const Windows windows = cut_into_windows(text, opening, 40, {70, 64, 4});
  ASSERT_EQ(windows.count(), 2);
  EXPECT_EQ(windows.length, 32);
  EXPECT_THAT(std::vector(&windows.tokens[31], &windows.tokens[35]),
              testing::ElementsAre(30, -1, 500, 501));
}

}  // namespace
}  // namespace plait::calibration
