// MLC folders, AWQ, GPTQ, FP8 and NVFP4 against transformers on the weights as they were rounded.
#include <gmock/gmock.h>

#include <algorithm>
#include <array>
#include <set>

#include "base/file.h"
#include "base/json.h"
#include "expected_logits.h"
#include "formats/packed/model.h"
#include "formats/weights.h"
#include "program/panel.h"
#include "support/errors.h"
#include "support/files.h"

namespace plait::models {
namespace {

namespace fs = std::filesystem;
namespace packed = formats::packed;
using program::kPanelRows;
using program::Weight;
using test::error_of;
using testing::HasSubstr;

// A model as the engine takes it when no --quantization is given.
struct Kept {
  explicit Kept(const test::Path& folder) {
    const formats::ModelFiles files(folder.string());
    const formats::Config config = formats::read_model_config(files);
    const packed::Scheme scheme = packed::find_scheme(config).value();
    model = record(config);
    packed::keep_formats(model.program, scheme);
    tensors = packed::with_column_orders(formats::open_checkpoint(files), model.program, scheme);
    source = formats::make_weight_source(tensors, model.program);
  }

  // This counts any gaps and padding.
  std::vector<float> held_row(const Weight& weight, int row) const {
    std::vector<std::byte> panel(weight.panel_bytes());
    source->read(weight, row / kPanelRows, panel);
    std::vector<float> values(round_up(weight.columns, program::kBlockColumns));
    program::read_row(weight.format, panel.data(), row % kPanelRows, values);
    return values;
  }

  Model model;
  formats::Checkpoint tensors;
  std::unique_ptr<program::WeightSource> source;
};

class HeldMatrix final : public formats::StoredTensor {
 public:
  HeldMatrix(const Kept& kept, const Weight& weight) : shape_{weight.rows, weight.columns} {
    for (int row = 0; row < weight.rows; ++row) {
      std::copy_n(kept.held_row(weight, row).begin(), weight.columns, std::back_inserter(values_));
    }
  }

  const std::vector<std::int64_t>& shape() const override { return shape_; }
  void check_readable() const override {}
  std::vector<std::int64_t> read_integers() const override { return {}; }
  void read(std::int64_t first, std::span<float> out) const override {
    std::copy_n(values_.begin() + first, out.size(), out.begin());
  }

 private:
  std::vector<std::int64_t> shape_;
  std::vector<float> values_;
};

std::vector<std::string> fixtures() {
  std::set<std::string> names;
  for (const std::string kind : {"mlc", "packed", "fp8", "nvfp4"}) {
    for (const auto& entry : fs::directory_iterator(test::fixture(kind))) {
      names.insert(kind + "/" + entry.path().filename().string());
    }
  }
  return {names.begin(), names.end()};
}

class Packed : public testing::TestWithParam<std::string> {
 protected:
  test::Path folder_ = test::fixture(GetParam());
  formats::ModelFiles files_{folder_.string()};
  ThreadPool pool_{2};
  std::unique_ptr<backend::Backend> backend_ = test::make_test_backend(pool_);
};

TEST_P(Packed, DecodedWeightsGiveTransformersLogits) {
  test::expect_logits(*backend_, record(formats::read_model_config(files_)), files_,
                      folder_ / "expected-logits.bin");
}

// The remaining error comes from the rounding of activations to 8 bits.
TEST_P(Packed, WeightsAsTheyAreStoredComeCloseOnTheIntegerKernels) {
  const Kept kept(folder_);
  test::expect_logits(*backend_, kept.model, kept.tensors, folder_ / "expected-logits.bin", 0.1F);
}

// Multiplying them as floats takes that rounding away.
TEST_P(Packed, PanelsHoldTheDecodedWeightsInTheOrderOfTheirInputs) {
  const Kept kept(folder_);
  Model model = kept.model;
  formats::Checkpoint tensors;
  int packed_weights = 0;
  for (Weight& weight : model.program.weights) {
    // FP8 weights are rounded to q8, so no panel holds them exactly.
    if (weight.format.is_float() || weight.format == program::kQ8) {
      tensors.tensors[weight.tensor.name] = kept.tensors.find(weight.tensor.name);
    } else {
      const std::string name = std::to_string(++packed_weights);
      tensors.tensors[name] = std::make_shared<HeldMatrix>(kept, weight);
      weight.tensor = {name};
    }
    weight.format = program::kF32;
  }
  const auto has = [](const char* part) { return GetParam().find(part) != std::string::npos; };
  EXPECT_EQ(packed_weights >= 3, !has("-q0") && !has("fp8") && !has("e4m3") && !has("e5m2"));
  test::expect_logits(*backend_, model, tensors, folder_ / "expected-logits.bin", 2e-5F);
}

INSTANTIATE_TEST_SUITE_P(Fixtures, Packed, testing::ValuesIn(fixtures()));

TEST(MlcIndexes, EveryTensorOfAPublishedOneIsAWeightOfTheRightShape) {
  SKIP_WITHOUT(test::shared_data("configs"));
  for (const std::string index : {"mlc-phi-3-mini-128k-q4f16_1/ndarray-cache.json",
                                  "mlc-readerlm-v2-q4f16_1/tensor-cache.json"}) {
    const test::Path path = test::shared_data("configs/" + index);
    const test::TempDir folder;
    fs::copy(path.parent_path(), folder.path());
    const Json document = read_json_file(path);
    for (const Json& shard : document["records"]) {  // Each becomes a sparse file.
      fs::resize_file(folder.write(shard["dataPath"].get<std::string>(), ""), shard["nbytes"]);
    }

    const Kept kept(folder.path());
    std::set<std::string> unused;
    for (const auto& [name, tensor] : kept.tensors.tensors) unused.insert(name);
    std::int64_t stored_bytes = 0;
    for (const Weight& weight : kept.model.program.weights) {
      unused.erase(weight.tensor.name);
      const bool is_vector = weight.role == Weight::Role::vector;
      EXPECT_EQ(weight.format, is_vector ? program::kF32 : program::kQ4) << weight.tensor.name;
      stored_bytes += weight.bytes() / (is_vector ? 2 : 1);
    }
    EXPECT_THAT(unused, testing::IsEmpty()) << index;
    EXPECT_EQ(stored_bytes, document["metadata"]["ParamBytes"].get<double>()) << index;
  }
}

// Loads all of a fixture, with some text in one of its files replaced.
std::string error_with(const std::string& fixture, const std::string& file, const std::string& old,
                       const std::string& replacement) {
  const test::TempDir folder;
  fs::copy(test::fixture(fixture), folder.path());
  std::string text = read_file(folder.path() / file);
  folder.write(file, text.replace(text.find(old), old.empty() ? 100 : old.size(), replacement));
  return error_of([&] {
    const Kept kept(folder.path());
    ThreadPool pool(1);
    test::make_test_backend(pool)->load(kept.model.program, *kept.source, {});
  });
}

TEST(MlcFolders, WhatCannotRunIsNamed) {
  const std::string config = "mlc-chat-config.json";
  const std::string index = "tensor-cache.json";
  const std::vector<std::array<std::string, 4>> cases = {
      {config, "q4f16_0", "q8f16_1", R"(quantization is "q8f16_1", which plait does not)"},
      {config, R"("llama")", R"("rwkv9")", R"(model_type is "rwkv9", which plait does not)"},
      {config, "q4f16_0", "q4f16_1", "has quants that do not fit"},
      {config, R"(value_heads": 2)", R"(value_heads": 1)", "64 rows, and the config implies 48"},
      {config, "model_config", "other", "model_config is missing"},
      {index, "uint32", "int16", R"(dtype is "int16", which)"},
      {index, "o_proj.q_scale", "o_proj.other", "lacks the tensor"},
      {index, R"("byteOffset":0)", R"("byteOffset":99999)", "past the end of its shard"},
      {index, R"("shape":[48])", R"("shape":[49])", "nbytes does not fit the shape"},
      {index, "params_shard_0", "other", R"(lacks "other.bin", which its index names)"},
      {index, "params_shard_0", "../other", "not the name of a file within its folder"},
      {"params_shard_0.bin", "", "", "params_shard_0.bin has "},
  };
  for (const auto& [file, old, replacement, complaint] : cases) {
    EXPECT_THAT(error_with("mlc/llama-q4f16_0", file, old, replacement), HasSubstr(complaint));
  }
}

TEST(PackedSafetensors, WhatCannotRunIsNamed) {
  const std::vector<std::array<std::string, 4>> cases = {
      {"awq-32", "GEMM", "gemv", R"(quantization_config.version is "gemv", which)"},
      {"awq-32", R"("bits": 4)", R"("bits": 8)", "bits is 8, which plait does not support"},
      {"awq-32", R"(point": true)", R"(point": false)", "zero_point is false, which"},
      {"awq-32", R"(size": 32)", R"(size": 64)", "has scales that do not fit"},
      {"awq-32", R"(size": 32)", R"(size": 0)", "group_size is 0, which"},
      {"awq-32", "k_proj", "other", "k_proj.weight is not packed as the config's AWQ settings"},
      {"awq-experts", R"(size": 32,
    "modules)",
       R"(size": 16, "modules)", "Experts such as"},
      {"gptq-v2-rows", "gptq_v2", "marlin", R"(checkpoint_format is "marlin", which)"},
      {"gptq-v2-rows", R"(sym": false)", R"(sym": true)", "is not symmetric"},
      {"gptq-act-order", R"(act": true)", R"(act": false)", "has its groups in act order"},
      {"w4a16-experts", R"(bits": 4)", R"(bits": 8)", "num_bits must be 4"},
      {"w4a16-experts", "pack-quantized", "marlin-24", R"(format is "marlin-24", which)"},
      {"w4a16-experts", R"(symmetric": true)", R"(symmetric": false)", "weight_zero_point"},
      {"w4a16-experts", "shared_experts", "other", "is not packed as the config's W4A16"},
      {"w4a16-asymmetric", R"(size": 32)", R"(size": 64)", "has scales that do not fit"},
      {"gptq-act-order", "-:", R"(lm_head": {"bits": 8}, "-:)", "only rules that start with -:"},
      {"gptq-act-order", "-:", "-:(", "not a regular expression"},
  };
  for (const auto& [fixture, old, replacement, complaint] : cases) {
    EXPECT_THAT(error_with("packed/" + fixture, "config.json", old, replacement),
                HasSubstr(complaint));
  }
}

// Qwen's own GPTQ models have such rules.
TEST(PackedSafetensors, ARuleThatChangesNothingIsAccepted) {
  const test::TempDir folder;
  std::string text = read_file(test::fixture("packed/gptq-act-order/config.json"));
  folder.write("config.json", text.insert(text.find("-:"), R"(lm_head": {}, ")"));
  const formats::ModelFiles files(folder.path().string());
  EXPECT_EQ(packed::find_scheme(formats::read_model_config(files)).value().name, "GPTQ");
}

TEST(FloatCheckpoints, WhatCannotRunIsNamed) {
  const std::string config = "config.json";
  const std::string modelopt = "hf_quant_config.json";
  const std::string weights = "model.safetensors";
  const std::vector<std::array<std::string, 5>> cases = {
      {"fp8/block", config, "16,", "8,", "scales, which do not fit"},
      {"fp8/block", config, "16,", "", "weight_block_size must have two sizes"},
      {"fp8/block", config, R"("fmt")", R"("rotate")", "a setting that plait does not follow"},
      {"fp8/block", weights, "o_proj.weight_scale_inv", "o_proj.weight_scale_xyz",
       "lacks the tensor"},
      {"fp8/modelopt", modelopt, R"("FP8")", R"("W4A8_AWQ")",
       R"(hf_quant_config.json: quantization.quant_algo is "W4A8_AWQ", which)"},
      {"fp8/compressed-tensors", config, R"("float")", R"("int")", "or int in every group"},
      {"fp8/compressed-tensors", config, R"(symmetric": true)", R"(symmetric": false)",
       "symmetric is false"},
      {"fp8/compressed-tensors", config, R"(transform_config": {})",
       R"(transform_config": {"config_groups": 1})", "transform_config is"},
      {"nvfp4/modelopt", modelopt, "16", "32", "group_size is 32, which"},
      {"nvfp4/modelopt", modelopt, "*.o_proj*", "other", "o_proj.weight is not packed as"},
      {"nvfp4/modelopt", weights, "q_proj.weight_scale_2", "q_proj.weight_scale_3",
       "lacks the tensor"},
  };
  for (const auto& [fixture, file, old, replacement, complaint] : cases) {
    EXPECT_THAT(error_with(fixture, file, old, replacement), HasSubstr(complaint)) << fixture;
  }
}

TEST(FloatCheckpoints, ScalesAreNotDroppedWhenNoConfigExplainsThem) {
  const test::TempDir folder;
  fs::copy(test::fixture("fp8/modelopt"), folder.path());
  fs::remove(folder.path() / "hf_quant_config.json");
  const formats::ModelFiles files(folder.path().string());
  EXPECT_THAT(error_of([&] { formats::open_checkpoint(files); }), HasSubstr("has scales such as"));
}

// Here each row takes half of its quants from the next one.
TEST(MlcFolders, AnotherOrderOfFasterTransformersQuantsIsRefused) {
  const test::TempDir folder;
  fs::copy(test::fixture("mlc/llama-q4f16_ft"), folder.path());
  const Json index = read_json_file(folder.path() / "tensor-cache.json");
  for (const Json& shard : index["records"]) {
    const auto file = shard["dataPath"].get<std::string>();
    std::string bytes = read_file(folder.path() / file);
    for (const Json& record : shard["records"]) {
      if (record["dtype"] != "int8") continue;
      const auto first = bytes.begin() + record["byteOffset"].get<int>();
      std::rotate(first, first + 16, first + record["nbytes"].get<int>());
    }
    folder.write(file, bytes);
  }
  const Kept kept(folder.path());
  ThreadPool pool(1);
  EXPECT_THAT(
      error_of([&] { test::make_test_backend(pool)->load(kept.model.program, *kept.source, {}); }),
      HasSubstr("is not in the order that q4f16_ft has"));
}

// llama.cpp's converter made these of the two ModelOpt fixtures.
TEST(GgufScales, MultiplyEachMatrixAndEachExpert) {
  ThreadPool pool(2);
  const auto backend = test::make_test_backend(pool);
  for (const std::string kind : {"fp8", "nvfp4"}) {
    SCOPED_TRACE(kind);
    const formats::ModelFiles files(test::fixture("gguf_scaled/" + kind + ".gguf").string());
    const test::Path logits = test::fixture(kind + "/modelopt/expected-logits.bin");
    Model model = record(formats::read_model_config(files));
    test::expect_logits(*backend, model, files, logits);

    const formats::Checkpoint tensors = formats::open_checkpoint(files);
    formats::keep_stored_formats(model.program, tensors);
    const auto is_kept = [&](const Weight& weight) {
      return weight.format.bits == (kind == "fp8" ? 8 : 4);
    };
    EXPECT_EQ(std::ranges::count_if(model.program.weights, is_kept), kind == "fp8" ? 7 : 9);
    test::expect_logits(*backend, model, tensors, logits, 0.05F);
  }
}

}  // namespace
}  // namespace plait::models
