// tokenizer.model against the sentencepiece package, transformers and the matching tokenizer.json.
#include <gmock/gmock.h>

#include "base/file.h"
#include "base/json.h"
#include "support/errors.h"
#include "support/files.h"
#include "text/tokenizer.h"

namespace plait::text {
namespace {

using testing::HasSubstr;

std::string model_bytes(const std::string& name) {
  return read_file(test::fixture("tokenizers/spm/" + name + ".model"));
}

Tokenizer load(const std::string& model, const std::string& config = "{}") {
  const test::TempDir folder;
  folder.write("tokenizer.model", model);
  folder.write("tokenizer_config.json", config);
  return Tokenizer::load(folder.path());
}

TEST(SentencePiece, GivesThePackagesIds) {
  for (const Json& expected : read_json_file(test::fixture("tokenizers/spm/expected.json"))) {
    SCOPED_TRACE(expected["model"].dump() + expected["config"].dump());
    const Tokenizer tokenizer = load(model_bytes(expected["model"]), expected["config"].dump());
    for (const auto& text : expected["ids"].items()) {
      EXPECT_EQ(tokenizer.encode(text.key(), true), text.value().get<std::vector<TokenId>>())
          << text.key();
    }
  }
}

TEST(SentencePiece, ChatGlmsSpecialTokensFollowThePiecesAndSplitNoWord) {
  const Tokenizer plain = load(model_bytes("llama"));
  const TokenId end = plain.size();
  for (const std::string listed : {"", R"("1": {"content": "sop", "special": false})"}) {
    const Tokenizer glm = load(
        model_bytes("llama"),
        R"({"tokenizer_class": "ChatGLMTokenizer", "added_tokens_decoder": {)" + listed + "}}");
    EXPECT_THAT(glm.encode("[gMASK]sop<|user|>", false),
                testing::ElementsAre(end + 1, end + 3, end + 6));
    std::vector<TokenId> expected = plain.encode("people's philosophy", false);
    expected.insert(expected.begin(), {end + 1, end + 3});
    EXPECT_EQ(glm.encode("people's philosophy", true), expected);
  }
}

TEST(SentencePiece, InternLm2sAddedTokensTakeTheIdsOfPieces) {
  const Tokenizer plain = load(model_bytes("llama"));
  const Tokenizer intern = load(model_bytes("llama"), R"({"tokenizer_class": "InternLM2Tokenizer",
      "decode_with_prefix_space": false,
      "added_tokens_decoder": {"300": {"content": "<|im_end|>", "special": true}}})");
  EXPECT_THAT(intern.encode("<|im_end|>", true), testing::ElementsAre(1, 300));
  EXPECT_EQ(intern.size(), plain.size());
}

TEST(SentencePiece, DecodesWhatItEncoded) {
  for (const char* name : {"llama", "gemma"}) {
    const Tokenizer tokenizer = load(model_bytes(name));
    const std::string text = " two  spaces\n\n日本語 --";
    EXPECT_EQ(tokenizer.decode(tokenizer.encode(text, true)), text) << name;
  }
}

TEST(SentencePiece, APublicModelEncodesAsItsTokenizerJsonDoes) {
  SKIP_WITHOUT(test::shared_data("tokenizers"));
  SKIP_WITHOUT(test::shared_data("text/wiki.test.raw"));
  const std::string prose = read_file(test::shared_data("text/wiki.test.raw")).substr(0, 50'000);
  for (const std::string name : {"llama-2", "mistral-7b"}) {
    const auto folder = test::shared_data("tokenizers/" + name);
    const Tokenizer tokenizer = load(read_file(folder / "tokenizer.model"));
    const Tokenizer expected = Tokenizer::load(folder);
    EXPECT_TRUE(tokenizer.encode(prose, true) == expected.encode(prose, true)) << name;
    EXPECT_TRUE(tokenizer.same_vocabulary(expected)) << name;
  }
}

TEST(SentencePiece, WhatCannotBeReadIsRefusedByName) {
  const auto error = [](const std::string& bytes) { return test::error_of([&] { load(bytes); }); };
  EXPECT_THAT(error(model_bytes("trimming")), HasSubstr("remove_extra_whitespaces is not"));
  EXPECT_THAT(error("IQ== 0\nIg== 1\n"), HasSubstr("is not a SentencePiece model"));
  const std::string whole = model_bytes("no-bytes");
  for (size_t size = 0; size < whole.size(); size += 7) {
    EXPECT_THAT(error(whole.substr(0, size)), HasSubstr("cut short")) << size;
  }
}

}  // namespace
}  // namespace plait::text
