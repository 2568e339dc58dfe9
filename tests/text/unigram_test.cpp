// Unigram and its character map, against the `tokenizers` package and by hand.
#include <gmock/gmock.h>

#include <random>

#include "base/base64.h"
#include "base/file.h"
#include "base/json.h"
#include "base/utf8.h"
#include "support/errors.h"
#include "support/files.h"
#include "text/character_map.h"
#include "text/tokenizer.h"

namespace plait::text {
namespace {

test::Path xlm_roberta_file(const std::string& name) {
  return test::fixture("rerankers/xlm-roberta/" + name);
}

Tokenizer unigram_of(const std::string& model) {
  const test::TempDir folder;
  folder.write("tokenizer.json", R"({"model": {"type": "Unigram", )" + model + "}}");
  return Tokenizer::load(folder.path());
}

TEST(Unigram, GivesThePackagesIdsFromEitherFile) {
  const Json expected = read_json_file(xlm_roberta_file("expected-ids.json"));
  for (const char* name : {"tokenizer.json", "sentencepiece.bpe.model"}) {
    const test::TempDir folder;
    folder.write(name, read_file(xlm_roberta_file(name)));
    folder.write("config.json", R"({"model_type": "xlm-roberta"})");
    const Tokenizer tokenizer = Tokenizer::load(folder.path());
    for (const auto& text : expected.items()) {
      EXPECT_EQ(tokenizer.encode(text.key(), true), text.value().get<std::vector<TokenId>>())
          << name << ": " << text.key();
    }
  }
}

TEST(Unigram, TakesTheBestPathThroughALongWordAndFusesWhatIsUnknown) {
  const std::string pieces = R"("vocab": [["<unk>", 0], ["a", -2], ["b", -2], ["ab", -3],
      ["ba", -1], ["<0x78>", -9]])";
  const Tokenizer tokenizer = unigram_of(pieces + R"(, "unk_id": 0)");
  using testing::ElementsAre;
  EXPECT_THAT(tokenizer.encode("abaxyab", false), ElementsAre(1, 4, 0, 3));

  // The last letter decides how the first ones are cut.
  std::string word = "a";
  std::vector<TokenId> ids = {1};
  for (; word.size() < 5000; word += "ba") ids.push_back(4);
  EXPECT_EQ(tokenizer.encode(word, false), ids);

  const Tokenizer with_bytes = unigram_of(pieces + R"(, "unk_id": 0, "byte_fallback": true)");
  EXPECT_THAT(with_bytes.encode("xxaxy", false), ElementsAre(5, 5, 1, 0));
  EXPECT_THAT(test::error_of([&] { unigram_of(pieces).encode("y", false); }),
              testing::HasSubstr("no token for a character"));
  EXPECT_THAT(test::error_of([&] { unigram_of(pieces + R"(, "unk_id": 6)"); }),
              testing::HasSubstr("unk_id"));
}

TEST(Unigram, ADamagedCharacterMapIsRefusedOrGivesValidText) {
  const Json normalizer = read_json_file(xlm_roberta_file("tokenizer.json"))["normalizer"];
  const std::string whole = *from_base64(normalizer["precompiled_charsmap"].get<std::string>());
  std::mt19937 random(1);
  int used = 0;
  for (int round = 0; round < 2000; ++round) {
    std::string bytes =
        whole.substr(0, round % 8 == 0 ? random() % whole.size() + 1 : whole.size());
    for (int edit = 0; edit < 20; ++edit) bytes[random() % bytes.size()] ^= char(1 << random() % 8);
    try {
      std::string out;
      CharacterMap(bytes).apply("\uFF41\uFB01\u00A0\t\n\u200Be\u0301\uFF1C z", out);
      ASSERT_TRUE(utf8::is_valid(out));
      ++used;
    } catch (const Error& error) {
      ASSERT_THAT(error.what(), testing::HasSubstr("precompiled_charsmap"));
    }
  }
  EXPECT_GT(used, 100);
}

}  // namespace
}  // namespace plait::text
