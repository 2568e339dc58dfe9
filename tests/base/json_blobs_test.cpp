// Long strings of base64 go around the JSON library's lexer, and the document stays the same.
#include "base/json_blobs.h"

#include <gmock/gmock.h>

#include <random>

#include "base/base64.h"
#include "base/json.h"
#include "support/errors.h"

namespace plait {
namespace {

std::string random_literal(std::mt19937& random) {
  constexpr const char* kPlain[] = {"QUJD", "+/==", "\\/", "\\n", "\\r\\n", "\\u002B", "\\u003d"};
  constexpr const char* kOther[] = {"\\\"", "\\\\", " ", "é", "\\u00e9", "\\t", "\\ud83d\\ude00"};
  std::string text = "\"";
  for (int part = 0; part < 3; ++part) {
    text.append(random() % 2 == 0 ? 2100 : random() % 3, 'A').append(kPlain[random() % 7]);
    if (random() % 6 == 0) text += kOther[random() % 7];
  }
  return text + '"';
}

TEST(JsonBlobs, GiveTheDocumentThatTheLibraryDoes) {
  std::mt19937 random(1);
  size_t blobs = 0;
  for (int round = 0; round < 40; ++round) {
    std::string text = "{";
    for (const char* sign : {":[", ",1,", "],", ":", "}"}) text += random_literal(random) + sign;
    blobs += find_blobs(text).size();
    EXPECT_EQ(parse_json(text, "it"), Json::parse(text));
  }
  EXPECT_GT(blobs, 30);
}

TEST(JsonBlobs, AnErrorHasTheRightPlaceAndQuotesNoFile) {
  const std::string start = R"({"a": ")" + std::string(5000, 'Q');
  EXPECT_THAT(test::error_of([&] { parse_json(start + "\", x}", "it"); }),
              testing::HasSubstr("at byte 5011:"));
  EXPECT_THAT(test::error_of([&] { parse_json(start, "it"); }),
              testing::EndsWith("missing closing quote"));
}

TEST(Base64, IsReadAsPeopleWriteIt) {
  for (const char* text : {"+/+/QQ==", "-_-_QQ", " +/+\r\n/QQ=\n=", "+w==/78=QQ=="}) {
    EXPECT_EQ(from_any_base64(text),
              "\xFB\xFF\xBF"
              "A")
        << text;
  }
  EXPECT_EQ(from_any_base64("QQ'"), std::nullopt);
  EXPECT_EQ(from_base64("-_-_"), std::nullopt);
}

}  // namespace
}  // namespace plait
