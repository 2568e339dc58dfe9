// tiktoken.model against the tiktoken package.
#include <gmock/gmock.h>

#include "base/file.h"
#include "base/json.h"
#include "support/errors.h"
#include "support/files.h"
#include "text/tokenizer.h"

namespace plait::text {
namespace {

Tokenizer load_ranks(const std::string& lines) {
  const test::TempDir folder;
  folder.write("tiktoken.model", lines);
  folder.write("tokenizer_config.json",
               read_file(test::fixture("tokenizers/tiktoken/tokenizer_config.json")));
  return Tokenizer::load(folder.path());
}

TEST(Tiktoken, GivesThePackagesIdsWhateverTheLineEnds) {
  const std::string lines = read_file(test::fixture("tokenizers/tiktoken/tiktoken.model"));
  std::string windows = "\xEF\xBB\xBF";
  for (const char each : lines) windows += each == '\n' ? "\r\n" : std::string(1, each);
  const Json expected = read_json_file(test::fixture("tokenizers/tiktoken/expected.json"));
  for (const std::string& file : {lines, windows}) {
    const Tokenizer tokenizer = load_ranks(file);
    for (const auto& text : expected.items()) {
      const auto ids = text.value().get<std::vector<TokenId>>();
      EXPECT_EQ(tokenizer.encode(text.key(), true), ids) << text.key();
      EXPECT_EQ(tokenizer.decode(ids, false), text.key());
    }
  }
}

TEST(Tiktoken, QwensAndGlm4sClassesHaveTheirOwnWordsAndSpecialTokens) {
  const Json expected = read_json_file(test::fixture("tokenizers/tiktoken/classes.json"));
  for (const auto& [name, file] :
       {std::pair<std::string, const char*>{"QWenTokenizer", "qwen.tiktoken"},
        {"ChatGLM4Tokenizer", "tokenizer.model"}}) {
    const test::TempDir folder;
    folder.write(file, read_file(test::fixture("tokenizers/tiktoken/tiktoken.model")));
    folder.write("tokenizer_config.json", R"({"tokenizer_class": ")" + name + "\"}");
    const Tokenizer tokenizer = Tokenizer::load(folder.path());
    for (const auto& text : expected[name].items()) {
      EXPECT_EQ(tokenizer.encode(text.key(), true), text.value().get<std::vector<TokenId>>())
          << name << ": " << text.key();
    }
  }
}

TEST(Tiktoken, ADamagedFileIsRefusedByName) {
  const auto error = [](const char* lines) { return test::error_of([&] { load_ranks(lines); }); };
  EXPECT_THAT(error("IQ== 0\nI?== 1\n"), testing::HasSubstr("tiktoken.model: the line of token 1"));
  EXPECT_THAT(error("IQ== 0\nIg== 2\n"), testing::HasSubstr("is not base64 and then 1"));
  EXPECT_THAT(error("\n"), testing::HasSubstr("is empty"));
}

}  // namespace
}  // namespace plait::text
