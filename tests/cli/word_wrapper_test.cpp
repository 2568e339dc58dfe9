#include "cli/word_wrapper.h"

#include <gtest/gtest.h>

#include <random>

#include "base/strings.h"
#include "base/utf8.h"

namespace plait::cli {
namespace {

// Also checks that the text gives the same, one character at a time.
std::string wrapped(std::string_view text, int columns) {
  WordWrapper wrapper;
  std::string whole = wrapper.add(text, columns);
  whole += wrapper.finish();
  std::string pieces;
  while (!text.empty()) {
    const int bytes = utf8::first_character(text).bytes;
    pieces += wrapper.add(text.substr(0, bytes), columns);
    text.remove_prefix(bytes);
  }
  EXPECT_EQ(pieces + wrapper.finish(), whole);
  return whole;
}

TEST(WordWrapper, BreaksBetweenWords) {
  EXPECT_EQ(wrapped("one two three  four\n\nfive six", 7), "one two\nthree\nfour\n\nfive\nsix");
  EXPECT_EQ(wrapped("one two three ", 0), "one two three ");
  EXPECT_EQ(wrapped("a\tb c", 10), "a\tb\nc");
}

TEST(WordWrapper, CountsColumnsAndNotBytes) {
  EXPECT_EQ(wrapped("été e\u0301te\u0301 été", 7), "été e\u0301te\u0301\nété");
  EXPECT_EQ(wrapped("😀😀 😀😀", 8), "😀😀\n😀😀");
  EXPECT_EQ(wrapped("안녕 하세요", 9), "안녕\n하세요");
  EXPECT_EQ(wrapped("日本語の文です。次", 8), "日本語の\n文です。\n次");
  EXPECT_EQ(wrapped("日本語の。次", 8), "日本語\nの。次");
}

TEST(WordWrapper, IndentsTheRestOfAListItem) {
  EXPECT_EQ(wrapped("- one two three\n10. one two three", 12),
            "- one two\n  three\n10. one two\n    three");
  EXPECT_EQ(wrapped("    * one two three", 14), "    * one two\n      three");
}

TEST(WordWrapper, LeavesAWordThatIsWiderThanALineToTheTerminal) {
  EXPECT_EQ(wrapped("at https://a.test/b or so on", 10), "at\nhttps://a.test/b or\nso on");
}

TEST(WordWrapper, LeavesCodeAndTablesAlone) {
  for (const std::string code :
       {"```c\nint a = b + c;  \n```", "  ~~~\n  a b c d e f g\n  ~~~", "    a b c d e f g",
        "````\n```\na b c d e f g\n```\n````", "| a b c | d e f |", "\ta b c d e f g"}) {
    EXPECT_EQ(wrapped(code + "\none two three", 9), code + "\none two\nthree");
  }
  EXPECT_EQ(wrapped("run `ls -l` to see", 9), "run\n`ls -l`\nto see");
  EXPECT_EQ(wrapped("```a```\none two three", 9), "```a```\none two\nthree");
}

TEST(WordWrapper, HoldsBackOnlyTheLastWord) {
  EXPECT_EQ(WordWrapper().add("one two thr", 80), "one two");
  EXPECT_EQ(WordWrapper().add(std::string(100, 'a'), 80), std::string(100, 'a'));
}

TEST(WordWrapper, FillsLinesAndLosesNoWord) {
  std::mt19937 random(1);
  for (size_t columns = 9; columns < 40; ++columns) {
    std::string text = "x";
    for (int word = 0; word < 50; ++word) text += ' ' + std::string(1 + random() % 9, 'x');
    const std::string result = wrapped(text, static_cast<int>(columns));
    std::string joined;
    size_t previous = columns;
    for (const std::string_view line : split(result, '\n')) {
      EXPECT_LE(line.size(), columns);
      EXPECT_GT(previous + 1 + line.substr(0, line.find(' ')).size(), columns);
      previous = line.size();
      joined += ' ' + std::string(line);
    }
    EXPECT_EQ(joined, ' ' + text);
  }
}

}  // namespace
}  // namespace plait::cli
