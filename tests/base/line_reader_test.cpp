#include "base/line_reader.h"

#include <gmock/gmock.h>

#include "support/errors.h"
#include "support/files.h"

namespace plait {
namespace {

using namespace std::string_view_literals;

// Each as "number@offset:text", then "." if it is ended and "+" if it is too long.
std::string lines_in(std::string_view bytes) {
  const test::TempDir folder;
  LineReader reader(folder.write("lines", bytes), 6);
  std::string all;
  while (const auto line = reader.next()) {
    all += std::to_string(line->number) + "@" + std::to_string(line->offset) + ":" + line->text +
           (line->is_ended ? "." : "") + (line->is_too_long ? "+" : "") + " ";
  }
  return all;
}

TEST(LineReader, CountsEveryKindOfLineEndOnceAndSkipsBlankLines) {
  EXPECT_EQ(lines_in("a\r\n\r\nb\rc\n \t\nd"), "1@0:a. 3@5:b. 4@7:c. 6@12:d ");
  EXPECT_EQ(lines_in("\xEF\xBB\xBF\na\r\n"), "2@4:a. ");
  EXPECT_EQ(lines_in(""), "");
}

TEST(LineReader, FindsNoLineEndInsideAUtf16Character) {
  EXPECT_EQ(lines_in("\xFF\xFE\x0A\x01\r\0\n\0\x3D\xD8\x0A\xDE"sv), "1@0:Ċ. 2@8:😊 ");
  EXPECT_EQ(lines_in("\xFE\xFF\x01\x0A\0\n\xD8\x3D\xDE\x0A"sv), "1@0:Ċ. 2@6:😊 ");
}

TEST(LineReader, RefusesUtf16WithoutItsMark) {
  for (const std::string_view bytes : {"{\0}\0\n\0"sv, "\0{\0}\0\n"sv, "\n\0{\0"sv}) {
    EXPECT_THAT(test::error_of([&] { lines_in(bytes); }), testing::HasSubstr("byte-order mark"));
  }
}

TEST(LineReader, KeepsOnlyTheStartOfALongLineAndGoesOn) {
  EXPECT_EQ(lines_in("1234567\n123456\n"), "1@0:123456.+ 2@8:123456. ");
}

}  // namespace
}  // namespace plait
