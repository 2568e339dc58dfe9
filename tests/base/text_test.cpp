#include <gmock/gmock.h>

#include "base/file.h"
#include "base/json.h"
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

TEST(File, ErrorsNameTheFile) {
  const test::TempDir dir;
  EXPECT_THAT(error_of([&] { read_file(dir.path() / "absent"); }), HasSubstr("absent: No such"));
  const InputFile file(dir.write("short", "abc"));
  std::byte out[4];
  EXPECT_THAT(error_of([&] { file.read_at(0, out); }), HasSubstr("short is truncated"));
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
