// GGUF's types against the `gguf` package, and files that are damaged or not supported.
#include <fmt/core.h>
#include <gmock/gmock.h>

#include <array>
#include <random>

#include "base/file.h"
#include "base/json.h"
#include "formats/generation_config.h"
#include "formats/gguf/model.h"
#include "formats/gguf/tensor.h"
#include "formats/gguf/types.h"
#include "program/panel.h"
#include "support/errors.h"
#include "support/files.h"

namespace plait::formats {
namespace {

using test::error_of;
using testing::ElementsAre;
using testing::HasSubstr;

class GgufType : public testing::TestWithParam<std::string> {};

TEST_P(GgufType, DecodesExactlyAsThePackageDoes) {
  constexpr int kColumns = 512;
  const ModelFiles files(test::fixture("gguf/types.gguf").string());
  const gguf::Header& header = files.gguf_headers()[0];
  const auto tensor = gguf::make_tensor(header, GetParam());
  ASSERT_THAT(tensor->shape(), ElementsAre(2, kColumns));
  std::vector<float> expected(2 * kColumns);
  header.view.read_at(header.tensors.at(GetParam() + ".expected").offset,
                      std::as_writable_bytes(std::span(expected)));

  std::vector<float> values(expected.size());
  tensor->read(0, values);
  EXPECT_EQ(values, expected);

  const program::WeightFormat format = tensor->own_format().value();
  if (format.is_float()) return;
  std::vector<std::byte> panel(format.panel_bytes(kColumns));
  tensor->read_panel(0, 2, panel);
  values.assign(values.size(), 0);
  for (int row = 0; row < 2; ++row) {
    program::read_row(format, panel.data(), row,
                      std::span(values).subspan(row * kColumns, kColumns));
  }
  EXPECT_EQ(values, expected) << "in a panel";
}

INSTANTIATE_TEST_SUITE_P(All, GgufType,
                         testing::Values("F32", "F16", "BF16", "Q4_0", "Q4_1", "Q5_0", "Q5_1",
                                         "Q8_0", "Q2_K", "Q3_K", "Q4_K", "Q5_K", "Q6_K", "IQ4_NL",
                                         "IQ4_XS", "MXFP4", "IQ1_S", "IQ1_M", "IQ2_XXS", "IQ2_XS",
                                         "IQ2_S", "IQ3_XXS", "IQ3_S", "TQ1_0", "TQ2_0", "NVFP4"));

// The package has no decoder for these two. Each is a half float, then quants from the lowest bit.
TEST(GgufTypes, OneAndTwoBitsAreInOrder) {
  std::vector<std::uint8_t> stored(18, 0b11100100);
  stored[0] = 0x00;
  stored[1] = 0x38;
  std::vector<float> values(128);
  gguf::to_floats(*gguf::find_type(41), stored, values);
  EXPECT_THAT(std::vector(values.end() - 8, values.end()),
              ElementsAre(-.5, -.5, .5, -.5, -.5, .5, .5, .5));
  values.resize(64);
  gguf::to_floats(*gguf::find_type(42), stored, values);
  EXPECT_THAT(std::vector(values.end() - 4, values.end()), ElementsAre(-.5, 0, .5, 1));
}

TEST(GgufTypes, EachQuantizedTypeRunsAtItsOwnSize) {
  constexpr int kColumns = 512;
  int quantized = 0;
  for (std::uint32_t id = 0; id < 64; ++id) {
    const gguf::TensorType* type = gguf::find_type(id);
    if (type == nullptr || type->is_float()) continue;
    ++quantized;
    const program::WeightFormat format = type->format(kColumns);
    EXPECT_TRUE(is_supported(format)) << type->name;
    EXPECT_LE(100 * format.panel_bytes(kColumns), 106 * type->bytes(program::kPanelRows * kColumns))
        << type->name;
  }
  EXPECT_EQ(quantized, 25);
}

template <class T>
std::string bytes_of(T value) {
  return {reinterpret_cast<const char*>(&value), sizeof(T)};
}

std::string text_of(const std::string& text) { return bytes_of<std::uint64_t>(text.size()) + text; }
std::string number_value(float number) { return bytes_of(6) + bytes_of(number); }
std::string text_value(const std::string& text) { return bytes_of(8) + text_of(text); }

// Encodes a list of one-byte items: numbers if `type` is 0, and flags if it is 7.
std::string list_value(int type, const std::string& items) {
  return bytes_of(9) + bytes_of(type) + text_of(items);
}

// A small model's file, to be changed.
class Gguf : public testing::Test {
 protected:
  static std::string patched(std::string bytes, size_t at, const std::string& patch) {
    return bytes.replace(at, patch.size(), patch);
  }
  size_t after(const std::string& name) const {
    return original_.find(text_of(name)) + text_of(name).size();
  }
  // Further keys go first. Another pads them, so that the weights stay aligned.
  std::string with(const std::vector<std::pair<std::string, std::string>>& keys) const {
    std::string added;
    for (const auto& [key, value] : keys) added += text_of(key) + value;
    added += text_of("padding.keys") + text_value(std::string(32 - added.size() % 32, ' '));
    const auto count = static_cast<char>(original_[16] + keys.size() + 1);
    return patched(original_, 16, {count}).insert(24, added);
  }

  ModelFiles open(std::string_view bytes) const {
    return ModelFiles(folder_.write("tiny.gguf", bytes).string());
  }
  static void load(const ModelFiles& files) {
    read_generation_config(files, read_model_config(files));
    for (const auto& [name, tensor] : open_checkpoint(files).tensors) {
      std::vector<float> row(tensor->shape().back());
      tensor->read(0, row);
    }
  }
  std::string fault(std::string_view bytes) const {
    return error_of([&] { load(open(bytes)); });
  }

  void start_from(const std::string& architecture) {
    original_ = read_file(test::fixture("gguf_architectures/" + architecture + ".gguf"));
  }

  std::string original_ = read_file(test::fixture("gguf/quantized.gguf"));
  test::TempDir folder_;
};

TEST_F(Gguf, IsKnownByItsContentWhateverItsName) {
  EXPECT_TRUE(ModelFiles(folder_.write("sha256-1234", original_).string()).is_gguf());
}

TEST_F(Gguf, GivesEndIdsAndSamplingDefaults) {
  const ModelFiles files = open(with({{"tokenizer.ggml.eot_token_id", number_value(7)},
                                      {"tokenizer.ggml.eom_token_id", bytes_of(4) + bytes_of(-1)},
                                      {"general.sampling.temp", number_value(0.6F)},
                                      {"general.sampling.top_k", number_value(20)}}));
  const GenerationConfig config = read_generation_config(files, read_model_config(files));
  EXPECT_THAT(config.end_ids, ElementsAre(2, 7));
  EXPECT_EQ(config.temperature, 0.6F);
  EXPECT_EQ(config.top_k, 20);
  EXPECT_EQ(config.top_p, std::nullopt);
}

TEST_F(Gguf, GivesSuppressedTokensThePenaltyWindowAndOllamasEndIds) {
  const ModelFiles files = open(with({{"tokenizer.ggml.suppress_tokens", list_value(0, {9, 4})},
                                      {"tokenizer.ggml.eos_token_ids", list_value(0, {2, 6})},
                                      {"general.sampling.mirostat", number_value(0)},
                                      {"general.sampling.penalty_last_n", number_value(32)}}));
  const GenerationConfig config = read_generation_config(files, read_model_config(files));
  EXPECT_THAT(config.suppress_tokens, ElementsAre(4, 9));
  EXPECT_THAT(config.end_ids, ElementsAre(2, 6));
  EXPECT_EQ(config.penalty_last_n, 32);
}

TEST_F(Gguf, AKeyThatIsNotKnownToBeHarmlessIsRefused) {
  EXPECT_THAT(fault(with({{"general.sampling.mirostat", number_value(2)}})),
              testing::AllOf(HasSubstr("mirostat is 2"), HasSubstr("--generation-config none")));
  for (const char* key : {"llama.attention.clamp_kqv", "llama.next_years_setting"}) {
    EXPECT_THAT(fault(with({{key, number_value(8)}})),
                testing::AllOf(HasSubstr(key), HasSubstr("PLAIT_IGNORE")));
  }
}

// llama.cpp reads this key only for Grok.
TEST_F(Gguf, YarnsAttentionFactorChangesNothing) {
  original_ = read_file(test::fixture("gguf/llama-yarn.gguf"));
  const Json plain = read_model_config(open(original_)).to_json();
  const std::string file = with({{"llama.rope.scaling.yarn_attn_factor", number_value(0.878F)}});
  EXPECT_EQ(read_model_config(open(file)).to_json(), plain);
}

TEST_F(Gguf, FollowsASlidingWindow) {
  const Config config =
      read_model_config(open(with({{"llama.attention.sliding_window", number_value(8)}})));
  EXPECT_EQ(config.text("model_type"), "mistral");
  EXPECT_EQ(config.integer("sliding_window", {1, 100}), 8);
}

TEST_F(Gguf, FollowsAPatternOfWindows) {
  start_from("gemma2");
  const auto types = [&](const std::string& pattern) {
    return read_model_config(open(with({{"gemma2.attention.sliding_window_pattern", pattern}})))
        .texts("layer_types");
  };
  EXPECT_THAT(types(number_value(1)), ElementsAre("full_attention", "full_attention"));
  EXPECT_THAT(types(list_value(7, {0, 1})), ElementsAre("full_attention", "sliding_attention"));
  EXPECT_THAT(error_of([&] { types(list_value(7, {1})); }), HasSubstr("lists 1 layers"));
}

TEST_F(Gguf, FollowsOllamasNamesForGemmasRopeBases) {
  start_from("gemma3");
  const Config config =
      read_model_config(open(with({{"gemma3.rope.global.freq_base", number_value(700)},
                                   {"gemma3.rope.local.freq_base", number_value(30)}})));
  EXPECT_EQ(config.number("rope_theta", {1, 1e9}), 700);
}

TEST_F(Gguf, KnowsTheScoreScaleOfTheLargestGemmasByTheirDepth) {
  for (const auto& [name, depth] : {std::pair<std::string, int>{"gemma2", 46}, {"gemma3", 62}}) {
    start_from(name);
    const std::string deep = patched(original_, after(name + ".block_count") + 4, bytes_of(depth));
    const Config config = read_model_config(open(deep));
    EXPECT_EQ(config.number("head_dim", {1, 100}), 6);
    EXPECT_EQ(config.number("query_pre_attn_scalar", {1, 100}), 16 / 4);
  }
}

TEST_F(Gguf, ASizeMayBeListedForEachLayerIfAllAgree) {
  const auto heads = [&](const std::string& items) {
    return open(with({{"llama.attention.head_count_kv", list_value(0, items)}}));
  };
  EXPECT_EQ(read_model_config(heads({2, 2})).integer("num_key_value_heads", {1, 100}), 2);
  EXPECT_THAT(error_of([&] { load(heads({2, 1})); }), HasSubstr("differs from layer to layer"));
}

TEST_F(Gguf, RelativesThatShareAnArchitectureAreRefused) {
  start_from("olmo2");
  EXPECT_THAT(fault(with({{"olmo2.attention.sliding_window", number_value(4096)}})),
              HasSubstr("olmo2.attention.sliding_window is 4096"));
  start_from("granite");
  EXPECT_THAT(fault(with({{"granite.expert_count", number_value(4)}})),
              HasSubstr("granite.expert_count is 4"));
  EXPECT_THAT(fault(with({{"granite.rope.scaling.finetuned", bytes_of(7) + bytes_of(false)}})),
              HasSubstr("granite.rope.scaling.finetuned is false"));
}

TEST_F(Gguf, WhatIsNotSupportedIsRefusedByName) {
  EXPECT_THAT(fault(patched(original_, after("general.architecture"), text_value("mamba"))),
              testing::AllOf(HasSubstr("is \"mamba\""), HasSubstr("qwen2, qwen2moe")));
  const size_t type = after("blk.0.attn_v.weight") + 4 + 16;
  EXPECT_THAT(fault(patched(original_, type, bytes_of(15))),
              testing::AllOf(HasSubstr("has type Q8_K"), HasSubstr("Q4_K, Q5_K")));
  EXPECT_THAT(fault(patched(original_, type, bytes_of(12))), HasSubstr("whole Q4_K blocks"));
  EXPECT_THAT(fault(patched(original_, after("blk.0.attn_v.weight") - 8, "x")),
              HasSubstr("the tensor \"blk.0.attn_x.weight\""));
  for (const char* key : {"llama.pooling_type", "llama.rope.dimension_count",
                          "llama.attention.value_length", "llama.rope.scaling.yarn_ext_factor"}) {
    EXPECT_THAT(fault(with({{key, number_value(4)}})),
                testing::AllOf(HasSubstr(key), HasSubstr("does not support")));
  }
  EXPECT_THAT(fault(with({{"llama.rope.scaling.type", text_value("mrope")}})),
              HasSubstr("\"mrope\", which plait does not support"));
  EXPECT_THAT(fault(with({{"llama.rope.scaling.type", text_value("longrope")}})),
              HasSubstr("lacks rope_factors_long.weight"));
  EXPECT_THAT(fault(patched(original_, 4, bytes_of(1))), HasSubstr("GGUF version 1"));
}

TEST_F(Gguf, DamageIsExplained) {
  const std::string huge = bytes_of(std::uint64_t{1} << 63);
  EXPECT_THAT(fault("<html>"), HasSubstr("tiny.gguf is not a GGUF file"));
  EXPECT_THAT(fault("version https://git-lfs.github.com/spec/v1"), HasSubstr("git lfs pull"));
  EXPECT_THAT(fault(original_.substr(0, 500)), HasSubstr("ends within its header"));
  EXPECT_THAT(fault(original_.substr(0, original_.size() - 40)),
              HasSubstr("tiny.gguf is truncated"));
  EXPECT_THAT(fault(patched(original_, 8, huge)), HasSubstr("the number of tensors is"));
  EXPECT_THAT(fault(patched(original_, after("tokenizer.ggml.tokens") + 8, huge)),
              HasSubstr("a list's length is"));
  EXPECT_THAT(fault(with({{"llama.block_count", number_value(1)}})), HasSubstr("it repeats"));
  EXPECT_THAT(fault(with({{"general.alignment", number_value(0)}})),
              HasSubstr("general.alignment"));
  const size_t offset = after("blk.0.attn_v.weight") + 4 + 16 + 4;
  EXPECT_THAT(fault(patched(original_, offset, bytes_of(0))), HasSubstr("two tensors share"));
  EXPECT_THAT(fault(patched(original_, offset, bytes_of(1))), HasSubstr("not aligned"));
}

TEST_F(Gguf, AnyFaultInTheHeaderIsHarmlessOrNamesTheFile) {
  const size_t header_bytes = after("output_norm.weight") + 24;
  std::mt19937 random(5);
  int refused = 0;
  for (int round = 0; round < 3000; ++round) {
    // The vocabulary, in the middle, is most of the header.
    const size_t at = round % 2 == 0 ? random() % 500 : header_bytes - 1 - random() % 1000;
    const std::string bytes = patched(original_, at, {static_cast<char>(random())});
    const std::string error = error_of([&] {
      const std::array<gguf::Header, 1> parts = {gguf::read_header(
          {"", "tiny.gguf", std::ssize(bytes), [&](std::int64_t offset, std::span<std::byte> out) {
             ASSERT_LE(offset + out.size(), bytes.size());
             bytes.copy(reinterpret_cast<char*>(out.data()), out.size(), offset);
           }})};
      gguf::check_whole(parts[0]);
      for (const auto& [name, tensor] : gguf::make_checkpoint(parts).tensors) {
        std::vector<float> row(tensor->shape().back());
        tensor->read(tensor->shape().size() == 2 ? (tensor->shape()[0] - 1) * row.size() : 0, row);
      }
    });
    if (error == error_of([] {})) continue;
    ASSERT_THAT(error, HasSubstr("tiny.gguf")) << "at byte " << at;
    ++refused;
  }
  EXPECT_GT(refused, 1000);
}

TEST_F(Gguf, ThePartsOfASplitModelMustAllBeThere) {
  const auto name = [](int part) { return fmt::format("qwen2-0000{}-of-00002.gguf", part); };
  const auto put = [&](int from, int to) {
    return folder_.write(name(to), read_file(test::fixture("gguf/" + name(from)))).string();
  };
  const auto fault_of = [](const std::string& path) { return error_of([&] { ModelFiles{path}; }); };
  const std::string first = put(1, 1);
  EXPECT_THAT(fault_of(first), HasSubstr("needs the file \"" + name(2)));
  put(1, 2);
  EXPECT_THAT(fault_of(first), HasSubstr("says that it is part 1 of 2"));
  EXPECT_THAT(fault_of(put(2, 2)), HasSubstr("Name the first part"));
  EXPECT_EQ(open_checkpoint(ModelFiles(first)).tensors.size(), 38);
}

}  // namespace
}  // namespace plait::formats
