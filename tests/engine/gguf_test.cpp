// The tokenizers within GGUF files, against the ids that their originals give.
#include <gmock/gmock.h>

#include <iterator>
#include <sstream>

#include "base/file.h"
#include "engine/load/text_files.h"
#include "support/errors.h"
#include "support/files.h"
#include "text/byte_spelling.h"
#include "text/gguf_vocabulary.h"

namespace plait::engine {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using text::GgufVocabulary;

class GgufPublicVocabulary : public testing::TestWithParam<std::string> {};

TEST_P(GgufPublicVocabulary, ReproducesItsOutFileAndDecodesItBack) {
  const std::string path = test::shared_data("tokenizers/ggml-vocab-" + GetParam() + ".gguf");
  SKIP_WITHOUT(path);
  const text::Tokenizer tokenizer = load_tokenizer(formats::ModelFiles(path));
  constexpr std::string_view kSeparator = "\n__ggml_vocab_test__\n";
  std::string texts = read_file(path + ".inp");
  std::istringstream lines(read_file(path + ".out"));
  int cases = 0;
  for (std::string line; std::getline(lines, line); ++cases) {
    const std::string text = texts.substr(0, texts.find(kSeparator));
    texts.erase(0, text.size() + kSeparator.size());
    std::istringstream numbers(line);
    const std::vector<TokenId> ids{std::istream_iterator<TokenId>(numbers), {}};
    EXPECT_EQ(tokenizer.encode(text, false), ids) << text;
    EXPECT_EQ(tokenizer.decode(ids), text);
  }
  EXPECT_EQ(cases, 46);
}

INSTANTIATE_TEST_SUITE_P(All, GgufPublicVocabulary,
                         testing::Values("deepseek-coder", "deepseek-llm", "gpt-2", "llama-spm",
                                         "phi-3", "starcoder"));

TEST(GgufVocabularies, GivePhi3APromptAsItsTokenizerJsonDoes) {
  const std::string path = test::shared_data("tokenizers/ggml-vocab-phi-3.gguf");
  SKIP_WITHOUT(path);
  const std::string prompt = "<s> <|user|>\nHello<|end|>\n<|assistant|>\n<|endoftext|>\nHi";
  EXPECT_EQ(load_tokenizer(formats::ModelFiles(path)).encode(prompt, false),
            text::Tokenizer::load(test::shared_data("tokenizers/phi-3")).encode(prompt, false));
}

// Every byte, then two words. No merge makes the second.
GgufVocabulary byte_level(const std::string& pre) {
  GgufVocabulary vocabulary{.model = "gpt2", .pre = pre, .merges = {"1 2"}};
  for (int byte = 0; byte < 256; ++byte) {
    text::spell_bytes(std::string(1, static_cast<char>(byte)), vocabulary.tokens.emplace_back());
  }
  vocabulary.tokens.insert(vocabulary.tokens.end(), {"12", "ab"});
  vocabulary.named_ids["bos_token"] = 0;
  return vocabulary;
}

TEST(GgufVocabularies, FollowTheRulesThatPreNames) {
  const auto ids = [](const char* pre, const char* text) {
    return text::Tokenizer(text::make_spec(byte_level(pre))).encode(text, true);
  };
  EXPECT_THAT(ids("gpt-2", "ab0012"), ElementsAre('a', 'b', '0', '0', 256));
  EXPECT_THAT(ids("llama-bpe", "ab1212"), ElementsAre(0, 257, 256, '1', '2'));
  EXPECT_THAT(ids("deepseek-v3", "ab1212"), ElementsAre('a', 'b', 256, '1', '2'));
  EXPECT_THAT(ids("tekken", "abC12"), ElementsAre(0, 257, 'C', '1', '2'));
  EXPECT_THAT(ids("pixtral", "abC12"), ElementsAre(0, 257, 'C', '1', '2'));
  EXPECT_THAT(ids("falcon3", "ab1212"), ElementsAre(0, 257, 256, '1', '2'));
  EXPECT_THAT(ids("glm4", "ab1212"), ElementsAre(257, 256, '1', '2'));
  EXPECT_THAT(ids("dbrx", "ab1212"), ElementsAre('a', 'b', 256, '1', '2'));
  EXPECT_THAT(ids("gpt-4o", "ab1212"), ElementsAre('a', 'b', 256, '1', '2'));
  EXPECT_THAT(ids("olmo", "0012e\u0301"), ElementsAre('0', '0', 256, 0xC3, 0xA9));
  EXPECT_THAT(ids("smollm", "12"), ElementsAre('1', '2'));
  EXPECT_THAT(ids("qwen2", "12e\u0301"), ElementsAre('1', '2', 0xC3, 0xA9));
}

// As in its tokenizer.json, merges cross spaces, and the marks of calls are special tokens.
TEST(GgufVocabularies, FollowGemma4sMerges) {
  const text::Tokenizer tokenizer(
      text::make_spec({.model = "gemma4",
                       .tokens = {"<bos>", "a", "b", "▁", "ab", "b▁", "<0x21>", "<|tool_call>"},
                       .token_types = {3, 1, 1, 1, 1, 1, 6, 4},
                       .merges = {"b ▁", "a b"},
                       .named_ids = {{"bos_token", 0}}}));
  EXPECT_THAT(tokenizer.encode("ab ab!", true), ElementsAre(0, 1, 5, 4, 6));
  EXPECT_TRUE(tokenizer.is_special(7));
}

TEST(GgufVocabularies, AreRefusedByNameIfUnsupportedOrMalformed) {
  const auto fault = [](auto change) {
    GgufVocabulary vocabulary = byte_level("gpt-2");
    change(vocabulary);
    return test::error_of([&] { text::make_spec(vocabulary); });
  };
  EXPECT_THAT(fault([](auto& v) { v.pre = "falcon"; }),
              testing::AllOf(HasSubstr("pre is \"falcon\""), HasSubstr("llama-bpe")));
  EXPECT_THAT(fault([](auto& v) { v.pre = ""; }), HasSubstr("no tokenizer.ggml.pre"));
  EXPECT_THAT(fault([](auto& v) { v.model = "t6"; }), HasSubstr("model is \"t6\""));
  EXPECT_THAT(fault([](auto& v) { v.model = "llama"; }), HasSubstr("scores has 0 values"));
  EXPECT_THAT(fault([](auto& v) { v.token_types = {1}; }), HasSubstr("token_type has 1 values"));
  EXPECT_THAT(fault([](auto& v) { v.token_types.assign(258, 9); }), HasSubstr("unknown type 9"));
  EXPECT_THAT(fault([](auto& v) { v.named_ids["eos_token"] = 258; }),
              HasSubstr("eos_token is 258"));
  EXPECT_THAT(fault([](auto& v) { v.tokens[5] = "\xFF"; }), HasSubstr("token 5 is not UTF-8"));
  EXPECT_THAT(fault([](auto& v) { v.merges = {"x y"}; }), HasSubstr("needs the token \"xy\""));
  EXPECT_THAT(fault([](auto& v) { v.add_eos_token = true; }), HasSubstr("none is named"));
}

TEST(GgufVocabularies, DoNotEndAReplyWhereGptOssEndsItsReasoning) {
  const auto end_ids = [](const std::vector<std::string>& controls) {
    GgufVocabulary vocabulary = byte_level("gpt-4o");
    vocabulary.token_types.assign(vocabulary.tokens.size(), 1);
    vocabulary.tokens.insert(vocabulary.tokens.end(), controls.begin(), controls.end());
    vocabulary.token_types.resize(vocabulary.tokens.size(), 3);
    return implied_end_ids(formats::ModelFiles(test::fixture("gguf/quantized.gguf").string()),
                           text::Tokenizer(text::make_spec(vocabulary)));
  };
  EXPECT_THAT(end_ids({"<|end|>"}), ElementsAre(258));
  EXPECT_THAT(end_ids({"<|end|>", "<|call|>", "<|return|>"}), ElementsAre(260, 259));
}

// The expected values follow llama_vocab::impl::load() in llama.cpp.
TEST(GgufVocabularies, KnowEndTokensWhateverTheirType) {
  for (const std::string end :
       {"<end_of_turn>", "<|im_end|>", "<eos>", "</s>", "<|return|>", "<｜end▁of▁sentence｜>",
        "<|file_sep|>", "<|fim_pad|>", "<|repo_name|>"}) {
    for (const float type : {1.0F, 3.0F, 4.0F}) {
      GgufVocabulary vocabulary = byte_level("gpt-2");
      vocabulary.token_types.assign(vocabulary.tokens.size(), 1);
      vocabulary.tokens.push_back(end);
      vocabulary.token_types.push_back(type);
      const text::Tokenizer tokenizer(text::make_spec(vocabulary));
      EXPECT_THAT(text::gguf_end_ids(tokenizer), ElementsAre(258)) << end << type;
      EXPECT_THAT(tokenizer.encode("x" + end, false), ElementsAre('x', 258)) << end << type;
    }
  }
}

TEST(GgufVocabularies, DoNotEndAReplyAtAnHtmlTag) {
  GgufVocabulary vocabulary = byte_level("gpt-2");
  vocabulary.tokens.insert(vocabulary.tokens.end(), {"<eos>", "</blockquote>", "</s>"});
  EXPECT_THAT(text::gguf_end_ids(text::Tokenizer(text::make_spec(vocabulary))), ElementsAre(258));

  GgufVocabulary qwen = byte_level("qwen2");
  qwen.tokens.insert(qwen.tokens.end(), {"</s", "</s>"});
  qwen.merges.emplace_back("</s >");
  EXPECT_THAT(text::gguf_end_ids(text::Tokenizer(text::make_spec(qwen))), ElementsAre());
}

TEST(GgufVocabularies, LoseTheirPaddingAndKnowEveryEndToken) {
  const formats::ModelFiles files(test::fixture("gguf/quantized.gguf").string());
  const text::Tokenizer tokenizer = load_tokenizer(files);
  EXPECT_EQ(tokenizer.size(), 380);
  EXPECT_TRUE(tokenizer.same_vocabulary(text::Tokenizer::load(test::fixture("models/llama"))));
  EXPECT_THAT(implied_end_ids(files, tokenizer), testing::IsSupersetOf({0, 2}));
}

}  // namespace
}  // namespace plait::engine
