#include <gmock/gmock.h>

#include <random>

#include "base/file.h"
#include "base/json.h"
#include "base/json_writer.h"
#include "base/units.h"
#include "base/utf8.h"
#include "support/errors.h"
#include "support/files.h"

namespace plait {
namespace {
using namespace std::string_literals;
using test::error_of;
using testing::HasSubstr;

TEST(Units, ReadsSizesAsPeopleWriteThem) {
  EXPECT_EQ(parse_bytes("8GiB"), 8589934592);
  EXPECT_EQ(parse_bytes("1.5 gb"), 1500000000);
  EXPECT_EQ(parse_bytes("512M"), 536870912);
  EXPECT_EQ(parse_bytes("4096"), 4096);
  for (const char* bad : {"", "GiB", "-1G", "8 gigs", "nan", "1e30", "1,5G"}) {
    EXPECT_EQ(parse_bytes(bad), std::nullopt) << bad;
  }
}

TEST(Units, WritesSizesAndCounts) {
  EXPECT_EQ(format_bytes(1610612736), "1.50 GiB");
  EXPECT_EQ(format_bytes(12), "12 B");
  EXPECT_EQ(format_count(1234567), "1,234,567");
  EXPECT_EQ(format_count(-123), "-123");
}

TEST(Utf8, RepairsAsTheUnicodeStandardRecommends) {
  EXPECT_EQ(utf8::repair("aé€😀"), "aé€😀");
  EXPECT_EQ(utf8::repair("\x61\xF1\x80\x80\xE1\x80\xC2\x62\x80\x63\x80\xBF\x64"), "a���b�c��d");
  EXPECT_EQ(utf8::repair("\xED\xA0\x80"), "���");
  EXPECT_EQ(utf8::first_character("\xE2\x82").status, utf8::Character::Status::truncated);
}

TEST(File, TextReadsTheSameInEveryEncoding) {
  const test::TempDir dir;
  for (const std::string& bytes : {"a😀"s, "\xEF\xBB\xBF"s + "a😀", "\xFF\xFE\x61\0\x3D\xD8\0\xDE"s,
                                   "\xFE\xFF\0\x61\xD8\x3D\xDE\0"s}) {
    EXPECT_EQ(read_text_file(dir.write("text", bytes)), "a😀");
  }
}

TEST(File, RefusesTextThatItWouldMisread) {
  const test::TempDir dir;
  const auto refusal = [&](const std::string& bytes) {
    return error_of([&] { read_text_file(dir.write("text", bytes)); });
  };
  for (const std::string& bytes : {"{\0{\0"s, "\0{\0{"s, "\xFF\xFE\0\0{\0\0\0"s}) {
    EXPECT_THAT(refusal(bytes), HasSubstr("UTF-16 without a byte-order mark"));
  }
  EXPECT_THAT(refusal("a\ncaf\xE9!"), HasSubstr("text is not UTF-8: line 2 has the byte 0xE9"));
}

TEST(File, ErrorsNameTheFile) {
  const test::TempDir dir;
  EXPECT_THAT(error_of([&] { read_file(dir.path() / "absent"); }), HasSubstr("absent: No such"));
  const InputFile file(dir.write("short", "abc"));
  std::byte out[4];
  EXPECT_THAT(error_of([&] { file.read_at(0, out); }), HasSubstr("short is truncated"));
}

TEST(JsonWriter, AnyBytesReadBackAsTheirRepairOnOneLine) {
  std::mt19937 random(1);
  for (int round = 0; round < 2000; ++round) {
    std::string bytes = round % 2 == 0 ? "" : "\u2028\u0085\"\\";
    while (random() % 8 != 0) bytes += static_cast<char>(random());
    const std::string text = json_string(bytes);
    ASSERT_EQ(parse_json(text, "It").get<std::string>(), utf8::repair(bytes));
    for (const char* line_end : {"\n", "\r", "\u2028", "\u0085"}) {
      ASSERT_EQ(text.find(line_end), std::string::npos);
    }
  }
}

TEST(JsonWriter, WritesShortestFloatsAndArraysThatWereMadeApart) {
  JsonArray items;
  items.add().value(0.1F);
  items.add().value(UINT64_MAX);
  EXPECT_EQ(json_object([&](JsonWriter& json) {
              json.member("a", items);
              json.member("b", JsonArray());
              json.key("c").raw("{}");
              json.member("d", true);
              json.member("e", -1);
            }),
            R"({"a":[0.1,18446744073709551615],"b":[],"c":{},"d":true,"e":-1})");
}

TEST(Json, KeepsKeyOrderAndTheLastOfRepeatedKeys) {
  EXPECT_EQ(dump_json(parse_json(R"({"b":1, "a":[{}, [], 2.5, null], "b":"é"})", "x")),
            R"({"b":"é","a":[{},[],2.5,null]})");
}

TEST(Json, NamesTheDocumentAndThePlaceOfAFault) {
  EXPECT_THAT(error_of([] { parse_json("{\n\"a\": }", "config.json"); }),
              HasSubstr("config.json is not valid JSON: parse error at line 2, column 6"));
  EXPECT_THAT(error_of([] { parse_json(std::string(100000, '['), "x"); }), HasSubstr("128 levels"));
}

}  // namespace
}  // namespace plait
