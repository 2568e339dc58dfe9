// The tokenizer against `tokenizers` and transformers, and on files and text that are wrong.
#include "text/tokenizer.h"

#include <fmt/core.h>
#include <gmock/gmock.h>

#include <cstdint>
#include <string>
#include <vector>

#include "base/file.h"
#include "base/json.h"
#include "base/utf8.h"
#include "support/errors.h"
#include "support/files.h"

namespace plait::text {
namespace {

using test::error_of;
using test::TempDir;
using testing::HasSubstr;
using Ids = std::vector<TokenId>;

Json read_fixture(const std::string& name) {
  return read_json_file(test::fixture("tokenizers/" + name));
}

Tokenizer load_fixture(const std::string& name) {
  return Tokenizer::load(test::fixture("tokenizers/" + name));
}

// `change` replaces members of the document, but adds to "model" and "added_tokens".
Tokenizer load_changed(const std::string& base, const Json& change) {
  Json document = read_fixture(base + "/tokenizer.json");
  for (const auto& entry : change.items()) {
    Json& target = document[entry.key()];
    if (entry.key() == "model") {
      target.update(entry.value());
    } else if (entry.key() == "added_tokens") {
      for (const Json& token : entry.value()) target.push_back(token);
    } else {
      target = entry.value();
    }
  }
  const TempDir folder;
  folder.write("tokenizer.json", document.dump());
  return Tokenizer::load(folder.path());
}

Tokenizer byte_level_with(const std::string& change) {
  return load_changed("byte-level", parse_json(change, "the change"));
}

std::string repeat(std::string_view text, int count) {
  std::string repeated;
  for (int at = 0; at < count; ++at) repeated += text;
  return repeated;
}

std::uint32_t adler32(const Ids& ids) {
  std::uint32_t low = 1;
  std::uint32_t high = 0;
  for (const TokenId id : ids) {
    for (const char byte : std::to_string(id) + ",") {
      low = (low + byte) % 65521;
      high = (high + low) % 65521;
    }
  }
  return high << 16 | low;
}

TEST(Tokenizer, EncodesAndDecodesLikeThePackageWithEveryKindOfPart) {
  const std::vector<std::string> texts = read_fixture("texts.json");
  for (const Json& expected : read_fixture("pipelines.json")) {
    SCOPED_TRACE(expected["base"].dump() + " " + expected["name"].dump());
    const Tokenizer tokenizer = load_changed(expected["base"], expected["change"]);
    for (std::size_t at = 0; at < texts.size(); ++at) {
      const Ids ids = expected["ids"][at];
      EXPECT_EQ(tokenizer.encode(texts[at], true), ids) << texts[at];
      EXPECT_EQ(tokenizer.decode(ids), expected["decoded"].value(std::to_string(at), texts[at]));
    }
  }
}

// Each pair has parts of a file in version 1.0, and what tokenizers 1.0.1 saves in their place.
TEST(Tokenizer, ReadsVersion2LikeTheFileThatItWasSavedFrom) {
  const Json pairs = Json::parse(R"json([
    ["byte-level",
     {"pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": true, "use_regex": true}},
     {"model": {"byte_level": true}, "piece_normalizer": {"type": "PrefixSpace"}, "decoder": null,
      "pre_tokenizer": {"type": "Split", "pattern": {"Regex": {"syntax": "fancy_regex", "pattern":
        "'s|'t|'re|'ve|'m|'ll|'d| ?\\p{L}+| ?\\p{N}+| ?[^\\s\\p{L}\\p{N}]+|\\s+(?!\\S)|\\s+"}}}}],
    ["sentencepiece",
     {"normalizer": null, "pre_tokenizer":
        {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "first", "split": false}},
     {"normalizer": null, "piece_normalizer": {"type": "Metaspace", "replacement": "▁",
                                               "prepend": "first", "whitespace_match": "only_space"},
      "post_processor": {"type": "TemplateProcessing", "single": [{"ids": [1]}, {"seq": "A"}]}}],
    ["word-piece", {},
     {"post_processor":
        {"type": "TemplateProcessing", "single": [{"ids": [1]}, {"seq": "A"}, {"ids": [2]}]}}]])json");
  const std::vector<std::string> texts = read_fixture("texts.json");
  for (Json pair : pairs) {
    pair[2]["version"] = "2.0";
    const Tokenizer original = load_changed(pair[0], pair[1]);
    const Tokenizer saved = load_changed(pair[0], pair[2]);
    for (const std::string& text : texts) {
      const Ids ids = original.encode(text, true);
      EXPECT_EQ(saved.encode(text, true), ids) << pair[0] << text;
      EXPECT_EQ(saved.decode(ids), original.decode(ids)) << pair[0] << text;
    }
  }
}

// tokenizers 0.23 leaves this character of Unicode 12.1 alone, and 1.0.1 decomposes it.
TEST(Tokenizer, Version2NormalizesMoreRecentCharacters) {
  const auto normalized = [](const std::string& version) {
    const Tokenizer tokenizer =
        byte_level_with(R"({"normalizer": {"type": "NFKC"}, "version": ")" + version + R"("})");
    return tokenizer.decode(tokenizer.encode("㋿", false));
  };
  EXPECT_EQ(normalized("1.0"), "㋿");
  EXPECT_EQ(normalized("2.0"), "令和");
}

TEST(Tokenizer, RefusesWhatItWouldMisreadInLaterVersions) {
  const auto refusal = [](const std::string& change) {
    return error_of([&] { byte_level_with(change); });
  };
  EXPECT_THAT(refusal(R"({"version": "3.0"})"), HasSubstr("its version is 3.0"));
  EXPECT_THAT(refusal(R"({"pre_tokenizer": {"type": "Split", "pattern":
                            {"Regex": {"pattern": "^a", "syntax": "fancy_regex"}}}})"),
              HasSubstr("in the syntax fancy_regex"));
  EXPECT_THAT(refusal(R"({"piece_normalizer": {"type": "Metaspace", "replacement": "_",
                                               "whitespace_match": "any_unicode"}})"),
              HasSubstr("any_unicode"));
  EXPECT_THAT(
      refusal(R"({"post_processor": {"type": "TemplateProcessing", "single": [{"ids": [9999]}]}})"),
      HasSubstr("the id 9999"));
}

TEST(Tokenizer, ReadsTheSettingsFilesLikeTransformers) {
  const std::vector<std::string> texts = read_fixture("texts.json");
  const Json base = read_fixture("byte-level/tokenizer.json");
  std::string merges = "\xEF\xBB\xBF#version: 0.2\r\n";  // As an editor on Windows saves it.
  for (const Json& pair : base["model"]["merges"]) {
    merges += pair[0].get<std::string>() + " " + pair[1].get<std::string>() + "\r\n";
  }

  for (const Json& expected : read_fixture("settings.json")) {
    SCOPED_TRACE(expected["name"].dump());
    const TempDir folder;
    for (const auto& file : expected["files"].items())
      folder.write(file.key(), file.value().dump());
    if (expected["halves"]) {
      folder.write("vocab.json", base["model"]["vocab"].dump());
      folder.write("merges.txt", merges);
    } else {
      folder.write("tokenizer.json", base.dump());
    }

    const Tokenizer tokenizer = Tokenizer::load(folder.path());
    EXPECT_EQ(tokenizer.named_tokens(),
              (expected["named"].get<std::map<std::string, std::string>>()));
    for (std::size_t at = 0; at < texts.size(); ++at) {
      EXPECT_EQ(tokenizer.encode(texts[at], true), expected["ids"][at].get<Ids>()) << texts[at];
    }
  }
}

TEST(Tokenizer, GivesThePackagesIdsWithPublicTokenizers) {
  SKIP_WITHOUT(test::shared_data("tokenizers"));
  SKIP_WITHOUT(test::shared_data("text/wiki.test.raw"));
  const std::string prose = read_file(test::shared_data("text/wiki.test.raw"));
  const std::string random = read_fixture("random.json")[0];
  for (const Json& expected : read_fixture("public.json")) {
    const std::string name = expected["name"];
    const Tokenizer tokenizer = Tokenizer::load(test::shared_data("tokenizers/" + name));
    EXPECT_EQ(tokenizer.size(), expected["size"].get<TokenId>()) << name;
    EXPECT_EQ(adler32(tokenizer.encode(prose, true)), expected["prose"].get<std::uint32_t>())
        << name;
    EXPECT_EQ(adler32(tokenizer.encode(random, true)), expected["random"].get<std::uint32_t>())
        << name;
  }
}

TEST(Tokenizer, TakesSpecialTokensFromTheFamilyWhenNoFileNamesThem) {
  const TempDir folder;
  folder.write("tokenizer.json",
               R"({"model": {"vocab": {"a": 0, "<|endoftext|>": 1}, "merges": []}})");
  EXPECT_EQ(Tokenizer::load(folder.path()).eos_id(), std::nullopt);

  folder.write("config.json", R"({"model_type": "gpt2"})");
  const Tokenizer tokenizer = Tokenizer::load(folder.path());
  EXPECT_EQ(tokenizer.named_tokens().at("bos_token"), "<|endoftext|>");
  EXPECT_EQ(tokenizer.eos_id(), 1);
  EXPECT_TRUE(tokenizer.is_special(1));
  EXPECT_FALSE(tokenizer.is_special(0));
}

TEST(Tokenizer, AddsABosOnlyWhenAsked) {
  const Tokenizer tokenizer = load_fixture("sentencepiece");
  EXPECT_EQ(tokenizer.encode("<s>", false), Ids{1});
  EXPECT_EQ(tokenizer.encode("</s>", true), (Ids{1, 2}));
}

TEST(Tokenizer, ReadsBytesThatAreNotUtf8AsReplacementCharacters) {
  for (const char* name : {"byte-level", "sentencepiece"}) {
    const Tokenizer tokenizer = load_fixture(name);
    EXPECT_EQ(tokenizer.decode(tokenizer.encode("a\xFFz \xE6\x97", false)), "a\uFFFDz \uFFFD");
  }
}

TEST(Tokenizer, DecodesAnAddedTokenAsTheTextThatItMatches) {
  const Tokenizer tokenizer = byte_level_with(R"({"added_tokens": [{"content": "<ü>"}]})");
  const Ids ids = tokenizer.encode("<ü>", false);
  EXPECT_EQ(ids, Ids{tokenizer.size() - 1});
  EXPECT_EQ(tokenizer.decode(ids), "<ü>");
}

// Any stage that was quadratic would not finish.
TEST(Tokenizer, EncodesLongRunsOfOneKindOfCharacter) {
  const Tokenizer tokenizer = byte_level_with(R"({
    "normalizer": {"type": "NFC"},
    "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": false},
    "added_tokens": [{"content": ")" + repeat("-", 50'000) +
                                              R"(x"}]})");
  for (const char* unit : {"the", " ", "-", "\n", "1", "\u0301"}) {
    const std::string text = "=" + repeat(unit, 300'000) + "=";
    EXPECT_TRUE(tokenizer.decode(tokenizer.encode(text, false)) == text) << unit;
  }
  const Ids marks = tokenizer.encode(repeat("\u0301\u0323", 200'000), false);
  EXPECT_TRUE(tokenizer.decode(marks) == repeat("\u0323", 200'000) + repeat("\u0301", 200'000));
}

// Merges further right rank higher, so a word's pairs are counted from its very last character.
TEST(Tokenizer, MergesALongWordAsAWhole) {
  constexpr int kLetters = 3001;
  const auto letters = [](int first, int count) {
    std::string text;
    for (int at = first; at < first + count; ++at) utf8::append(text, 0x4E00 + at);
    return text;
  };
  std::string vocab = R"("x": 0)";
  std::string merges;
  for (int at = kLetters - 1; at >= 0; --at) {
    vocab += fmt::format(R"(, "{}": {}, "{}": {})", letters(at, 1), 2 * at + 1, letters(at, 2),
                         2 * at + 2);
    if (at > 0) merges += letters(at - 1, 1) + " " + letters(at, 1) + (at > 1 ? R"(", ")" : "");
  }
  const TempDir folder;
  folder.write("tokenizer.json",
               R"({"model": {"vocab": {)" + vocab + R"(}, "merges": [")" + merges + R"("]}})");
  const Tokenizer tokenizer = Tokenizer::load(folder.path());

  for (const int length : {kLetters - 1, kLetters}) {
    Ids expected;
    if (length % 2 == 1) expected.push_back(tokenizer.find(letters(0, 1)).value());
    for (int at = length % 2; at < length; at += 2)
      expected.push_back(tokenizer.find(letters(at, 2)).value());
    EXPECT_EQ(tokenizer.encode(letters(0, length), false), expected);
  }
}

TEST(Tokenizer, MatchesAGroupRepeatedThousandsOfTimes) {
  const Tokenizer tokenizer = byte_level_with(
      R"({"normalizer": {"type": "Replace", "pattern": {"Regex": "(?:\r?\n|x)+"}, "content": "a"}})");
  EXPECT_EQ(tokenizer.decode(tokenizer.encode(repeat("\r\n", 20'000), false)), "a");
}

TEST(Tokenizer, GivesUpOnStepsThatExplode) {
  const auto encode_with = [](const std::string& normalizer) {
    return error_of([&] {
      byte_level_with(R"({"normalizer": )" + normalizer + "}")
          .encode(repeat("a", 60) + "-b", false);
    });
  };
  EXPECT_THAT(
      encode_with(R"({"type": "Replace", "pattern": {"Regex": "(a|aa)+b"}, "content": ""})"),
      HasSubstr("pattern (a|aa)+b gave up"));
  const std::string grow = R"({"type": "Replace", "pattern": {"String": "a"}, "content": "aaaa"})";
  EXPECT_THAT(encode_with(R"({"type": "Sequence", "normalizers": [)" + repeat(grow + ",", 19) +
                          grow + "]}"),
              HasSubstr("over 64 times its size"));
}

TEST(Tokenizer, SharesAVocabularyWithOneThatDiffersOnlyInAddedTokens) {
  const Tokenizer base = load_fixture("byte-level");
  const Tokenizer chat = byte_level_with(R"({"added_tokens": [{"content": "<turn>"}]})");
  const Tokenizer tools = byte_level_with(R"({"added_tokens": [{"content": "<call>"}]})");
  EXPECT_TRUE(base.same_vocabulary(chat));
  EXPECT_TRUE(chat.same_vocabulary(base));
  EXPECT_TRUE(chat.same_vocabulary(tools));
  EXPECT_FALSE(base.same_vocabulary(load_fixture("sentencepiece")));
}

TEST(Tokenizer, RefusesByNameWhatItCannotReproduce) {
  const std::pair<const char*, const char*> cases[] = {
      {R"({"model": {"type": "WordLevel"}})", "model type WordLevel"},
      {R"({"model": {"dropout": 0.1}})", "dropout"},
      {R"({"model": {"end_of_word_suffix": "</w>"}})", "end_of_word_suffix"},
      {R"({"model": {"fuse_unk": "yes"}})", "\"fuse_unk\" must be true or false"},
      {R"({"model": {"merges": ["a zzz"]}})", "merge 1 needs the token \"zzz\""},
      {R"({"model": {"merges": [["a"]]}})", "pair of strings"},
      {R"({"model": {"vocab": {"a": 0, "b": 0}}})", "both have the id 0"},
      {R"({"model": {"vocab": {"a": 4000000000}}})", "whole number below"},
      {R"({"added_tokens": [7]})", "\"content\" must be a string"},
      {R"({"normalizer": {"type": "Nmt"}})", "normalizer Nmt"},
      {R"({"pre_tokenizer": {"type": "UnicodeScripts"}})", "pre-tokenizer UnicodeScripts"},
      {R"({"pre_tokenizer": {"type": "Split", "pattern": {"Regex": "a("}}})", "pattern a("},
      {R"({"pre_tokenizer": {"type": "Split", "pattern": {"Regex": "[a&&b]"}}})", "intersection"},
      {R"({"post_processor": {"type": "Other"}})", "post-processor Other"},
      {R"({"decoder": {"type": "CTC"}})", "decoder CTC"},
  };
  for (const auto& refused : cases) {
    const std::string error = error_of([&] { byte_level_with(refused.first); });
    EXPECT_THAT(error, HasSubstr("tokenizer.json"));
    EXPECT_THAT(error, HasSubstr(refused.second));
  }
}

TEST(Tokenizer, RefusesPartsThatWouldTakeTooMuchTimeOrMemory) {
  const auto error_with = [](const std::string& base, const Json& change) {
    return error_of([&] { load_changed(base, change); });
  };
  const Json token = {{"content", std::string((8 << 20) + 1, 'a')}};
  EXPECT_THAT(error_with("byte-level", {{"added_tokens", Json::array({token})}}),
              HasSubstr("added tokens have over 8"));

  const Json processor = {{"type", "TemplateProcessing"}, {"single", Ids(1025)}};
  EXPECT_THAT(error_with("byte-level", {{"post_processor", processor}}),
              HasSubstr("more than 1024 items"));

  Json model = {{"vocab", {{"<unk>", 0}, {std::string(1025, 'a'), 1}}},
                {"max_input_chars_per_word", 100}};
  const auto word_piece_error = [&] {
    return error_with("word-piece", {{"model", model}, {"post_processor", nullptr}});
  };
  EXPECT_THAT(word_piece_error(), HasSubstr("nothing was thrown"));
  model["max_input_chars_per_word"] = 1'000'000;
  EXPECT_THAT(word_piece_error(), HasSubstr("WordPiece token of 1025 bytes"));
}

TEST(Tokenizer, ReadsNoFileThatIsEndlessOrHuge) {
  const TempDir folder;
  const auto error = [&] { return error_of([&] { Tokenizer::load(folder.path()); }); };
  std::filesystem::resize_file(folder.write("tokenizer.json", ""), 257 << 20);
  EXPECT_THAT(error(), HasSubstr("tokenizer.json takes 257"));
  std::filesystem::resize_file(folder.write("tokenizer_config.json", ""), 33 << 20);
  EXPECT_THAT(error(), HasSubstr("tokenizer_config.json takes 33"));
}

TEST(Tokenizer, SaysWhichFileIsMissingOrBroken) {
  const TempDir folder;
  const auto error = [&] { return error_of([&] { Tokenizer::load(folder.path()); }); };
  EXPECT_THAT(error(), HasSubstr("has no tokenizer.json"));

  folder.write("vocab.json", "{}");
  EXPECT_THAT(error(), HasSubstr("tokenizer_class"));

  const std::string whole = read_file(test::fixture("tokenizers/byte-level/tokenizer.json"));
  folder.write("tokenizer.json", whole.substr(0, whole.size() / 2));
  EXPECT_THAT(error(), HasSubstr("tokenizer.json: it is cut short"));

  folder.write("tokenizer.json", whole);
  folder.write("tokenizer_config.json", R"({"added_tokens_decoder": {"x": "y"}})");
  EXPECT_THAT(error(), HasSubstr("tokenizer_config.json: added_tokens_decoder"));
}

}  // namespace
}  // namespace plait::text
