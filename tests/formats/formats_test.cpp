// Folders, configs, files of tensors and their conversion to weights. The hub is tested in e2e/.
#include <gmock/gmock.h>

#include <fstream>
#include <numeric>
#include <random>

#include "base/file.h"
#include "formats/embedding_settings.h"
#include "formats/generation_config.h"
#include "formats/torch_file.h"
#include "formats/weights.h"
#include "program/builder.h"
#include "support/errors.h"
#include "support/files.h"

namespace plait::formats {
namespace {

using test::error_of;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

template <class T>
std::string packed_bytes(const std::vector<T>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)};
}

std::string safetensors(const std::string& header, const std::string& data) {
  return packed_bytes(std::vector<std::uint64_t>{header.size()}) + header + data;
}

std::string entry(const std::string& name, const std::string& type, const std::string& shape,
                  size_t begin, size_t end) {
  return '"' + name + R"(": {"dtype": ")" + type + R"(", "shape": )" + shape +
         R"(, "data_offsets": [)" + std::to_string(begin) + ", " + std::to_string(end) + "]}";
}

std::string one_tensor(const std::string& name, const std::string& type, const std::string& shape,
                       const std::string& data) {
  return safetensors("{" + entry(name, type, shape, 0, data.size()) + "}", data);
}

std::vector<float> counting(int count) {
  std::vector<float> values(count);
  std::iota(values.begin(), values.end(), 0.0F);
  return values;
}

class Folder : public testing::Test {
 protected:
  ModelFiles files() const { return ModelFiles(folder_.path().string()); }
  void write(std::string_view name, std::string_view content) const {
    folder_.write(name, content);
  }

  Config config(std::string_view json) const {
    write("config.json", json);
    return read_model_config(files());
  }
  Checkpoint checkpoint(std::string_view content) const {
    write("model.safetensors", content);
    return open_checkpoint(files());
  }

  test::TempDir folder_;
};

TEST_F(Folder, WhatIsNoModelIsExplained) {
  const auto open = [](const std::string& model) { return error_of([&] { ModelFiles{model}; }); };
  EXPECT_THAT(open("models/absent.gguf"), HasSubstr("Cannot find the file"));
  EXPECT_THAT(open(folder_.write("a.bin", "").string()), HasSubstr("Name the model's folder"));
  for (const char* name :
       {"", "./nowhere", "/no/where", "a/b/c", "HF://a", "HF://../b", "a--b/c"}) {
    EXPECT_THAT(open(name), HasSubstr("neither a folder nor a Hugging Face name")) << name;
  }
  EXPECT_THAT(error_of([&] { read_model_config(files()); }), HasSubstr("has no config.json"));
  EXPECT_THAT(error_of([&] { open_checkpoint(files()); }), HasSubstr("has no weights"));
  write("mlc-chat-config.json", "{}");
  EXPECT_THAT(error_of([&] { read_model_config(files()); }),
              HasSubstr("mlc-chat-config.json: model_type is missing"));
}

TEST_F(Folder, ConfigErrorsNameTheFileAndTheKey) {
  const Config read = config(
      "\xEF\xBB\xBF"
      R"({"text_config": {"a": 2.0, "b": null, "c": {"d": "7"}, "e": 1.5}})");
  EXPECT_EQ(read.integer("a", {0, 9}), 2);
  EXPECT_EQ(read.integer("b", {0, 9}, 5), 5);
  EXPECT_THAT(
      error_of([&] {
        read.section("c")->integer("d", {0, 9});
      }),
      HasSubstr(R"(config.json: text_config.c.d is "7", but must be a whole number from 0 to 9.)"));
  EXPECT_THAT(error_of([&] { read.integer("e", {0, 9}); }), HasSubstr("text_config.e is 1.5"));
  EXPECT_THAT(error_of([&] { read.flag("a", false); }),
              HasSubstr(".a is 2.0, but must be true or"));
  EXPECT_THAT(error_of([&] { read.text("b"); }), HasSubstr(".b is missing"));
  EXPECT_THAT(error_of([&] { config("[]"); }), HasSubstr("must hold a JSON object"));
  EXPECT_THAT(error_of([&] { config("{"); }), HasSubstr("config.json is not valid JSON"));
}

TEST_F(Folder, GenerationConfigGivesEndIdsAndDefaults) {
  const Config model = config(R"({"eos_token_id": 5, "bos_token_id": -1})");
  GenerationConfig read = read_generation_config(files(), model);
  EXPECT_THAT(read.end_ids, ElementsAre(5));
  EXPECT_FALSE(read.temperature || read.top_k);

  write("generation_config.json", R"({"eos_token_id": [9, 2], "bos_token_id": 1, "top_p": null,
                                      "do_sample": true, "temperature": 0.5, "top_k": -1})");
  read = read_generation_config(files(), model);
  EXPECT_THAT(read.end_ids, ElementsAre(2, 9));
  EXPECT_THAT(read.doubtful_end_ids, ElementsAre(5));
  EXPECT_EQ(read.temperature, 0.5F);
  EXPECT_EQ(read.top_k, 0);
  EXPECT_FALSE(read.top_p);

  write("generation_config.json", R"({"top_p": 7})");
  EXPECT_THAT(error_of([&] { read_generation_config(files(), model); }),
              HasSubstr("generation_config.json: top_p is 7"));
}

TEST_F(Folder, SixteenBitTensorsAreWidenedAtAnyOffsetAndLength) {
  // In both formats, 2 is 0x4000 and the next values are one step apart.
  std::vector<std::uint16_t> codes(1000);
  for (size_t at = 0; at < codes.size(); ++at) codes[at] = 0x4000 + at % 127;
  for (const auto& [type, step] : {std::pair("F16", 0x1p-9F), std::pair("BF16", 0x1p-6F)}) {
    const Checkpoint read = checkpoint(one_tensor("t", type, "[1000]", packed_bytes(codes)));
    for (const int count : {1, 256, 257, 997}) {
      std::vector<float> values(count);
      read.tensors.at("t")->read(3, values);
      for (int at = 0; at < count; ++at) ASSERT_EQ(values[at], 2 + (at + 3) % 127 * step);
    }
  }
}

std::vector<float> all_floats(const StoredTensor& tensor) {
  tensor.check_readable();
  std::vector<float> values(
      std::reduce(tensor.shape().begin(), tensor.shape().end(), size_t{1}, std::multiplies()));
  tensor.read(0, values);
  return values;
}

// scripts/fixtures/torch_files.py has the values.
TEST_F(Folder, PyTorchFilesAreReadWholeOrSharded) {
  for (const std::string file : {"plain.bin", "protocol4.bin", "zip64.bin"}) {
    write("pytorch_model.bin", read_file(test::fixture("torch/" + file)));
    const Checkpoint read = open_checkpoint(files());
    EXPECT_THAT(read.find("matrix")->shape(), ElementsAre(3, 4));
    EXPECT_EQ(all_floats(*read.find("matrix")), counting(12));
    EXPECT_THAT(all_floats(*read.find("tail")), ElementsAre(9, 10, 11));
    EXPECT_THAT(all_floats(*read.find("half")), ElementsAre(1.5, -2));
    EXPECT_THAT(all_floats(*read.find("bfloat")), ElementsAre(1.5, -2));
    EXPECT_THAT(read.find("integers")->read_integers(), ElementsAre(-1, std::int64_t{1} << 40));
    EXPECT_THAT(error_of([&] { all_floats(*read.find("integers")); }), HasSubstr("I64"));
    EXPECT_THAT(error_of([&] { read.find("flags")->read_integers(); }), HasSubstr("BOOL"));
    EXPECT_THAT(error_of([&] { all_floats(*read.find("transposed")); }),
                HasSubstr("not contiguous"));
  }
  std::filesystem::rename(folder_.path() / "pytorch_model.bin", folder_.path() / "part-1.bin");
  write("pytorch_model.bin.index.json", R"({"weight_map": {"tail": "part-1.bin"}})");
  EXPECT_THAT(all_floats(*open_checkpoint(files()).find("tail")), ElementsAre(9, 10, 11));
}

TEST_F(Folder, PyTorchFilesOfAnythingButTensorsAreExplained) {
  const auto open = [](const std::string& file) {
    return error_of([&] { open_torch_file(test::fixture("torch/" + file)); });
  };
  EXPECT_THAT(open("module.bin"),
              AllOf(HasSubstr("activation.ReLU"), HasSubstr("runs no pickled code")));
  EXPECT_THAT(open("nested.bin"), HasSubstr("not a dictionary from names to tensors"));
  EXPECT_THAT(open("legacy.bin"), HasSubstr("before 1.6"));
  EXPECT_THAT(open("compressed.bin"), HasSubstr("is compressed"));
}

TEST_F(Folder, APyTorchFileWithAnyByteChangedIsReadOrRefused) {
  const std::string whole = read_file(test::fixture("torch/zip64.bin"));
  std::mt19937 random(1);
  const auto path = folder_.write("changed.bin", whole);
  int refused = 0;
  for (size_t at = 0; at < whole.size(); ++at) {
    std::string changed = whole;
    changed[at] = static_cast<char>(at % 2 == 0 ? random() : 0xFF);
    std::fstream(path, std::ios::in | std::ios::out | std::ios::binary) << changed;
    try {
      const Checkpoint read = open_torch_file(path);
      const auto matrix = read.find("matrix");
      EXPECT_LE(matrix ? all_floats(*matrix).size() : 0, 12U);
    } catch (const Error& error) {
      EXPECT_THAT(error.what(), HasSubstr("changed.bin"));
      ++refused;
    }
  }
  EXPECT_GT(refused, 500);
  const auto cut = folder_.write("cut.bin", whole.substr(0, whole.size() / 2));
  EXPECT_THAT(error_of([&] { open_torch_file(cut); }), HasSubstr("truncated"));
}

TEST_F(Folder, DamagedSafetensorsAreExplained) {
  const std::string good = one_tensor("t", "F32", "[2]", "12345678");
  const std::vector<std::pair<std::string, const char*>> cases = {
      {"", "is truncated"},
      {good.substr(0, 20), "is truncated"},
      {good.substr(0, good.size() - 1), R"(tensor "t" ends at byte)"},
      {"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"},
      {"<!DOCTYPE html>", "is not a safetensors file"},
      {safetensors("[]", ""), "is not a JSON object"},
      {safetensors(R"({"t": 1})", ""), "has no valid shape"},
      {safetensors("{" + entry("t", "F32", "[0]", 4, 0) + "}", "1234"),
       "has no valid data_offsets"},
      {one_tensor("t", "F32", "[3]", "12345678"), "has 8 bytes where its shape needs 12"},
      {one_tensor("t", "F32", "[-2]", "12345678"), "has no valid shape"},
      {one_tensor("t", "F32", "[4294967296, 4294967296]", ""), "has no valid shape"},
      {one_tensor(std::string(513, 't'), "F32", "[1]", "1234"), "has over 512 bytes"},
      {safetensors(std::string(129, '['), ""), "nested more than 128 levels"},
  };
  for (const auto& damaged : cases) {
    EXPECT_THAT(error_of([&] { checkpoint(damaged.first); }),
                AllOf(HasSubstr("model.safetensors"), HasSubstr(damaged.second)));
  }
}

TEST_F(Folder, NoChangeToAHeaderLeadsToABadRead) {
  const std::string good = one_tensor("t", "F16", "[4, 5]", std::string(40, '\0'));
  constexpr std::string_view kAlphabet = "0123456789[]{},\"-.e \xFF";
  std::mt19937 random(1);
  int opened = 0;
  for (int round = 0; round < 300; ++round) {
    std::string bytes = good;
    bytes[random() % (good.size() - 40)] = kAlphabet[random() % kAlphabet.size()];
    Checkpoint read;
    try {
      read = checkpoint(bytes);
      for (const auto& named : read.tensors) named.second->check_readable();
    } catch (const Error&) {
      continue;
    }
    ++opened;
    std::vector<float> values(20, 1);
    read.tensors.begin()->second->read(0, values);
    EXPECT_THAT(values, testing::Each(0));
  }
  EXPECT_GT(opened, 0);
}

TEST_F(Folder, ASmallHeaderCannotStandForEndlesslyManyExperts) {
  std::string header = "{";
  for (int layer = 0; layer < 129; ++layer) {
    header += entry(std::to_string(layer) + ".mlp.experts.gate_up_proj", "?", "[1024, 2, 1]", 0, 0);
    header += layer < 128 ? "," : "}";
  }
  EXPECT_THAT(error_of([&] { checkpoint(safetensors(header, "")); }),
              HasSubstr("has over 262,144 tensors"));
}

TEST_F(Folder, AConfigIsNotCopiedIfItHasThousandsOfKeys) {
  std::string keys;
  for (int key = 0; key < 8192; ++key) keys += '"' + std::to_string(key) + "\": 0, ";
  write("mlc-chat-config.json",
        R"({"model_type": "llama", "model_config": {)" + keys + R"("last": 0}})");
  EXPECT_THAT(error_of([&] { read_model_config(files()); }),
              HasSubstr("model_config.* has 8193 keys"));
}

TEST_F(Folder, AnIndexNamesOnlyFilesInItsFolder) {
  const std::string outside =
      folder_.write("outside", one_tensor("t", "F32", "[1]", "1234")).generic_string();
  const auto open = [&](const std::string& shard) {
    write("model/model.safetensors.index.json", R"({"weight_map": {"t": ")" + shard + "\"}}");
    return error_of([&] { open_checkpoint(ModelFiles((folder_.path() / "model").string())); });
  };
  for (const std::string& shard :
       std::vector<std::string>{"../outside", outside, "a/../../outside", "", ".", "a\\u0000"}) {
    EXPECT_THAT(open(shard), HasSubstr("not the name of a file within its folder")) << shard;
  }
  EXPECT_THAT(open("gone.safetensors"), HasSubstr(R"(lacks "gone.safetensors")"));
}

TEST_F(Folder, NorDoesMlcsIndexOrAListOfModules) {
  std::filesystem::copy(test::fixture("mlc/llama-q0f16/mlc-chat-config.json"), folder_.path());
  write("tensor-cache.json", R"({"records": [{"dataPath": "../outside", "nbytes": 0}]})");
  write("modules.json", R"([{"type": "sentence_transformers.models.Transformer"},
                            {"type": "sentence_transformers.models.Pooling", "path": ".."}])");
  const auto refusal = HasSubstr("not the name of a file within its folder");
  EXPECT_THAT(error_of([&] { open_checkpoint(files()); }), refusal);
  EXPECT_THAT(error_of([&] { read_embedding_settings(files(), config("{}")); }), refusal);
}

program::Program one_linear(const program::Tensor& tensor, int rows, int columns) {
  program::Builder builder;
  builder.linear(builder.input(columns), rows, tensor);
  return std::move(builder).finish();
}

TEST_F(Folder, WeightsAreCheckedAgainstTheProgramBeforeLoading) {
  const auto load = [&](const std::string& name, const std::string& type,
                        const std::string& shape) {
    return error_of([&] {
      make_weight_source(checkpoint(one_tensor(name, type, shape, std::string(24, '\0'))),
                         one_linear({"model.w"}, 2, 3));
    });
  };
  EXPECT_THAT(load("model.x", "F32", "[2, 3]"), HasSubstr("lacks the tensor model.w"));
  EXPECT_THAT(load("model.w", "F32", "[3, 2]"),
              HasSubstr("shape [3, 2], and the config implies [2, 3]"));
  EXPECT_THAT(load("model.w", "I32", "[2, 3]"), HasSubstr(R"(has type "I32")"));
  for (const char* name : {"model.w", "w", "language_model.model.w", "model.language_model.w"}) {
    EXPECT_EQ(load(name, "F32", "[2, 3]"), "(nothing was thrown)");
  }
}

TEST_F(Folder, ATiedEmbeddingMayBeSavedAsTheLmHead) {
  program::Builder builder;
  builder.unembed(builder.embed_tokens({"model.table"}, 2, 3), 2, {"model.table"});
  const program::Program tied = std::move(builder).finish();
  const auto source = make_weight_source(
      checkpoint(one_tensor("lm_head.weight", "F32", "[2, 3]", packed_bytes(counting(6)))), tied);
  std::vector<float> panel(tied.weights[0].bytes() / sizeof(float));
  source->read(tied.weights[0], 0, std::as_writable_bytes(std::span(panel)));
  EXPECT_EQ(panel[2 * program::kPanelRows + 1], 5);
}

TEST_F(Folder, StackedAndTransposedTensorsLandInTheRightPanels) {
  // The tensor is wide enough that a transposed read takes several row chunks.
  constexpr int kTotalRows = 170;
  constexpr int kFirstRow = 7;
  constexpr int kRows = 150;
  constexpr int kColumns = 5500;
  const std::string data = packed_bytes(counting(kTotalRows * kColumns));
  for (const bool transposed : {false, true}) {
    const program::Program program =
        one_linear({"w", transposed, kFirstRow, kTotalRows}, kRows, kColumns);
    const program::Weight& weight = program.weights[0];
    const auto source = make_weight_source(
        checkpoint(one_tensor("w", "F32", transposed ? "[5500, 170]" : "[170, 5500]", data)),
        program);
    std::vector<float> panels(weight.bytes() / sizeof(float));
    const auto out = std::as_writable_bytes(std::span(panels));
    source->read(weight, 0, out.first(weight.panel_bytes()));
    source->read(weight, 1, out.subspan(weight.panel_bytes()));

    std::vector<float> expected(panels.size());
    for (int row = 0; row < kRows; ++row) {
      for (int column = 0; column < kColumns; ++column) {
        expected[(row / 32 * round_up(kColumns, 32) + column) * 32 + row % 32] =
            transposed ? column * kTotalRows + kFirstRow + row
                       : (kFirstRow + row) * kColumns + column;
      }
    }
    EXPECT_TRUE(panels == expected) << "transposed: " << transposed;
  }
}

}  // namespace
}  // namespace plait::formats
