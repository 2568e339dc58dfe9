// Models in GGUF files against transformers, and the folders that they were written from.
#include <gmock/gmock.h>

#include <algorithm>

#include "expected_logits.h"
#include "formats/weights.h"
#include "forward.h"
#include "program/panel.h"
#include "support/families.h"
#include "support/files.h"

namespace plait::models {
namespace {

using formats::ModelFiles;

ModelFiles files_at(const std::string& path) { return ModelFiles(test::fixture(path).string()); }
Model record_at(const std::string& path) {
  return record(formats::read_model_config(files_at(path)));
}

void expect_same_logits(const std::string& file, const std::string& config,
                        const std::string& weights) {
  std::vector<TokenId> tokens(300);
  for (int at = 0; at < std::ssize(tokens); ++at) tokens[at] = at * 37 % 380;
  const std::vector<int> positions = {0, 1, 20, 299};
  ThreadPool pool(1);
  const auto backend = test::make_test_backend(pool);
  const auto rows = test::forward(*backend, record_at(file), files_at(file), tokens, positions);
  const auto expected =
      test::forward(*backend, record_at(config), files_at(weights), tokens, positions);
  ASSERT_EQ(rows.size(), positions.size());
  for (size_t row = 0; row < rows.size(); ++row) {
    const float tolerance = 1e-5F * std::ranges::max(expected[row]);
    ASSERT_THAT(rows[row], testing::Pointwise(testing::FloatNear(tolerance), expected[row]));
  }
}

class ConvertedByLlamaCpp : public testing::TestWithParam<std::string> {
 protected:
  static void expect_as_in_transformers(size_t max_tokens) {
    const std::string stem = "gguf_architectures/" + GetParam();
    // A file without logits of its own was converted from the folder of its name.
    test::Path logits = test::fixture(stem + ".logits");
    if (!exists(logits)) logits = test::fixture("models") / GetParam() / "expected-logits.bin";
    ThreadPool pool(1);
    test::expect_logits(*test::make_test_backend(pool), record_at(stem + ".gguf"),
                        files_at(stem + ".gguf"), logits, max_tokens);
  }
};

TEST_P(ConvertedByLlamaCpp, GivesTheLogitsOfTransformers) {
  expect_as_in_transformers(test::kFewTokens);
}

TEST_P(ConvertedByLlamaCpp, GivesThemAtLongPositionsToo) { expect_as_in_transformers(SIZE_MAX); }

INSTANTIATE_TEST_SUITE_P(Architectures, ConvertedByLlamaCpp,
                         testing::ValuesIn(test::fixtures_in("gguf_architectures", ".gguf")),
                         test::named_by_fixture);

TEST(Gguf, LlamaWithBiasesAndRopeDivisorsGivesTheLogitsOfItsFolder) {
  expect_same_logits("gguf/llama.gguf", "models/llama", "models/llama");
}

TEST(Gguf, FusedQkvGivesTheLogitsOfItsFolder) {
  expect_same_logits("gguf/llama-fused.gguf", "models/llama", "models/llama");
}

TEST(Gguf, SplitAndTiedQwen2GivesTheLogitsOfItsFolder) {
  expect_same_logits("gguf/qwen2-00001-of-00002.gguf", "models/variants/qwen2/window-off",
                     "models/qwen2");
}

TEST(Gguf, Gpt2GivesTheLogitsOfItsFolder) {
  expect_same_logits("gguf/gpt2.gguf", "models/gpt2", "models/gpt2");
}

TEST(Gguf, AHeaderAloneGivesTheRopeOfItsConfig) {
  for (const std::string variant : {"linear", "yarn"}) {
    const Model model = record_at("gguf/llama-" + variant + ".gguf");
    const Model expected = record_at("models/variants/llama/" + variant);
    EXPECT_TRUE(model.program.ropes == expected.program.ropes) << variant;
    EXPECT_EQ(model.hparams.max_context, expected.hparams.max_context) << variant;
  }
}

void expect_no_rounding(const std::string& path, int quantized_weights) {
  const formats::Checkpoint checkpoint = formats::open_checkpoint(files_at(path));
  program::Program program = record_at(path).program;
  formats::keep_stored_formats(program, checkpoint);
  const auto source = formats::make_weight_source(checkpoint, program);
  int quantized = 0;
  for (const program::Weight& weight : program.weights) {
    if (weight.format.is_float()) continue;
    ++quantized;
    std::vector<std::byte> panel;
    std::vector<float> loaded(weight.columns);
    std::vector<float> stored(weight.columns);
    for (int row = 0; row < weight.rows; ++row) {
      panel.assign(weight.panel_bytes(), {});
      source->read(weight, row / program::kPanelRows, panel);
      program::read_row(weight.format, panel.data(), row % program::kPanelRows, loaded);
      checkpoint.find(weight.tensor.name)->read(std::int64_t{row} * weight.columns, stored);
      ASSERT_EQ(loaded, stored) << weight.tensor.name << ", row " << row;
    }
  }
  EXPECT_EQ(quantized, quantized_weights);
}

TEST(Gguf, QuantizedWeightsAreLoadedWithoutRounding) {
  expect_no_rounding("gguf/quantized.gguf", 7);
}

TEST(Mxfp4, ExpertsAreLoadedWithoutRoundingFromEitherKindOfFile) {
  expect_no_rounding("gguf_architectures/gpt-oss.gguf", 2 * 3 * 3);
  expect_no_rounding("models/gpt_oss-mxfp4", 2 * 3 * 3);
}

}  // namespace
}  // namespace plait::models
