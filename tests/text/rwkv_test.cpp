// RWKV World's tokenizer, from each kind of file.
#include <fmt/core.h>
#include <gmock/gmock.h>

#include <random>

#include "support/errors.h"
#include "support/files.h"
#include "text/gguf_vocabulary.h"
#include "text/tokenizer.h"

namespace plait::text {
namespace {

using namespace std::string_literals;

// Each token's bytes, and how Python writes them as text, where it can, and as bytes.
struct WorldToken {
  std::string bytes;
  std::string as_text;
  std::string as_bytes;
};

const std::vector<WorldToken>& world_tokens() {
  static const std::vector<WorldToken> tokens = {
      {"\0"s, R"('\x00')", R"(b'\x00')"},
      {"a", "'a'", "b'a'"},
      {"b", "'b'", "b'b'"},
      {" ", "' '", "b' '"},
      {"\xC2", R"(b'\xc2')", R"(b'\xc2')"},
      {"\xA0", R"(b'\xa0')", R"(b'\xa0')"},
      {"ab", "'ab'", "b'ab'"},
      {"ab a", "'ab a'", "b'ab a'"},
      {" \xC2", R"(b' \xc2')", R"(b' \xc2')"},
      {"\xC2\xA0", R"('\xa0')", R"(b'\xc2\xa0')"},
      {"\n\\", R"('\n\\')", R"(b'\n\\')"},
      {"'", R"("'")", R"(b"'")"},
      {"\xE2\x80\x8B", R"('\u200b')", R"(b'\xe2\x80\x8b')"}};
  return tokens;
}

Tokenizer world_from(const std::string& file, const std::string& content) {
  const test::TempDir folder;
  folder.write(file, content);
  folder.write("tokenizer_config.json", R"({"tokenizer_class": "Rwkv5Tokenizer"})");
  return Tokenizer::load(folder.path());
}

std::vector<Tokenizer> world_in_every_form() {
  std::string numbered;
  std::string bare = "b'<s>'\n";
  std::string packed = "\xDE\0"s + static_cast<char>(world_tokens().size());
  GgufVocabulary gguf{.model = "rwkv", .tokens = {"<s>"}, .token_types = {3}};
  for (const WorldToken& token : world_tokens()) {
    const size_t id = gguf.tokens.size();
    numbered += fmt::format("{} {} {}\r\n", id, token.as_text, token.bytes.size());
    bare += token.as_bytes + "\n";
    packed += (id % 2 == 0 ? "\xCD\0"s : "") + static_cast<char>(id) + '\xC4' +
              static_cast<char>(token.bytes.size()) + token.bytes;
    gguf.tokens.push_back(token.as_bytes.substr(2, token.as_bytes.size() - 3));
    gguf.token_types.push_back(1);
  }
  gguf.tokens.emplace_back("[PAD14]");
  gguf.token_types.push_back(5);
  return {world_from("rwkv_vocab_v20230424.txt", numbered), world_from("vocab.txt", bare),
          world_from("tokenizer_model", packed), Tokenizer(make_spec(gguf))};
}

std::vector<TokenId> by_trying_every_token(std::string_view text) {
  std::vector<TokenId> ids;
  while (!text.empty()) {
    size_t longest = 0;
    ids.push_back(0);
    for (TokenId index = 0; index < std::ssize(world_tokens()); ++index) {
      const std::string& bytes = world_tokens()[index].bytes;
      if (!text.starts_with(bytes) || bytes.size() <= longest) continue;
      longest = bytes.size();
      ids.back() = index + 1;
    }
    text.remove_prefix(longest);
  }
  return ids;
}

TEST(RwkvWorld, TakesTheLongestTokenEvenIfItEndsInsideACharacter) {
  const std::vector<std::string> pieces = {"a",    "b", " ",   "ab ",         "\xC2\xA0",
                                           "\n\\", "'", "\0"s, "\xE2\x80\x8B"};
  for (const Tokenizer& tokenizer : world_in_every_form()) {
    EXPECT_EQ(tokenizer.size(), 14);
    EXPECT_EQ(tokenizer.eos_id(), 0);
    EXPECT_THAT(tokenizer.encode("ab <s> \xC2\xA0", true), testing::ElementsAre(7, 4, 0, 9, 6));
    std::minstd_rand random(1);
    for (int round = 0; round < 50; ++round) {
      std::string text;
      for (int count = 0; count < 12; ++count) text += pieces[random() % pieces.size()];
      const std::vector<TokenId> ids = tokenizer.encode(text, true);
      ASSERT_EQ(ids, by_trying_every_token(text)) << text;
      ASSERT_EQ(tokenizer.decode(ids), text);
    }
  }
}

TEST(RwkvWorld, ADamagedFileIsRefused) {
  const auto expect_refusal = [](const char* file, const std::string& content, const char* why) {
    EXPECT_THAT(test::error_of([&] { world_from(file, content); }), testing::HasSubstr(why));
  };
  for (const char* line : {"2 'ab' 1", R"(2 '\x6' 1)", R"(2 b'\u0061' 1)", "2 'a 1", "2", "2 ''"}) {
    expect_refusal("vocab.txt", "1 'b' 1\n"s + line, "line 2 is not an id");
  }
  expect_refusal("vocab.txt", "1 'b' 1\n1 'a' 1", "two tokens have the id 1");
  expect_refusal("vocab.txt", "4000000000 'b' 1", "the limit is");
  expect_refusal("vocab.txt", "\n", "is empty");
  expect_refusal("tokenizer_model", "\x81\x01\xC4\x05xy", "cut short");
  expect_refusal("tokenizer_model", "\x81\x01\xA1x", "not a map from ids to bytes");
}

}  // namespace
}  // namespace plait::text
