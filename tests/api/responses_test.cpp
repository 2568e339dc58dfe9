// The parts of the Responses API that need no model: Lark grammars and the store.
#include <gmock/gmock.h>

#include <regex>

#include "api/custom_tool.h"
#include "api/lark.h"
#include "api/responses/store.h"
#include "base/error.h"
#include "support/errors.h"

namespace plait::api::responses {
namespace {

void expect_language(const char* grammar, const std::vector<std::string>& inside,
                     const std::vector<std::string>& outside) {
  const std::regex regex(lark_to_regex(grammar));
  for (const std::string& text : inside) EXPECT_TRUE(std::regex_match(text, regex)) << text;
  for (const std::string& text : outside) EXPECT_FALSE(std::regex_match(text, regex)) << text;
}

TEST(Lark, ReadsEachKindOfTerm) {
  expect_language(R"(
      // A comment.
      ?start: "a.b\n"i [x] y~2..3 -> alias
            | ("+" | "\\")? /c.\//s N{2}  # Another.
      x.2: "0".."2"
      y: "\"" | "\x41"
      %import common.DIGIT -> N)",
                  {"A.b\n1\"A", "a.B\nAAA", "\\c\n/12", "cc/00"},
                  {"axb\nAA", "a.b\n3AA", "a.b\nA", "a.b\nAAAA", "++cc/00", "cc/0"});
  EXPECT_EQ(lark_to_regex("start: /a/i /b/"), "(?i:a)(?:b)");
}

TEST(Lark, LetsWhatIsIgnoredStandOnlyBetweenTerminals) {
  expect_language(
      "start: \"let\" NAME\r\nNAME: LETTER+\r\n%import common (LETTER, WS)\r\n%ignore WS",
      {"let ab", " let\n ab "}, {"l et ab", "let a b"});
}

TEST(Lark, MakesLoopsOfRulesThatBeginOrEndWithThemselvesAndUnrollsTheRest) {
  expect_language(R"(start: start "b" | "a" start | "c")", {std::string(99, 'a') + "cbb"}, {"ab"});
  expect_language(R"x(start: ("(" start ")")*)x", {"", "(()(()))()", "((((((()))))))"},
                  {"(()", ")("});
}

TEST(Lark, SaysWhatIsWrongAndWhere) {
  using testing::HasSubstr;
  const auto error_for = [](const std::string& grammar) {
    return test::error_of([&] { lark_to_regex(grammar); });
  };
  EXPECT_THAT(error_for("start: a\na: \"b"), HasSubstr("line 2"));
  EXPECT_THAT(error_for("start: a"), HasSubstr("does not define a"));
  EXPECT_THAT(error_for("start: start"), HasSubstr("no text"));
  EXPECT_THAT(error_for("start: " + std::string(5000, '(')), HasSubstr("nested"));
  std::string doubling = "start: r40\nr0: \"a\"\n";
  for (int rule = 1; rule <= 40; ++rule) {
    doubling += fmt::format("r{0}: r{1} r{1}\n", rule, rule - 1);
  }
  EXPECT_THAT(error_for(doubling), HasSubstr("too large"));
}

TEST(CustomTools, GiveTheirInputEvenIfItIsCutShort) {
  EXPECT_EQ(custom_input(custom_arguments("a\n\"b\"")), "a\n\"b\"");
  EXPECT_EQ(custom_input(R"({"input": "a\nb)"), "a\nb");
  EXPECT_EQ(custom_input(R"({"a": 1, "b": 2})"), R"({"a": 1, "b": 2})");
}

class Stored : public testing::Test {
 protected:
  bool add(const std::string& id, size_t bytes, Turns earlier = {}) {
    return store_.add({.id = id, .owner = "ann", .turns = std::move(earlier)},
                      {{"user", std::string(bytes, 'x')}});
  }
  bool has(const std::string& id) { return store_.find(id, "ann") != nullptr; }

  const std::shared_ptr<MemoryLedger> ledger_ = std::make_shared<MemoryLedger>(32 << 20);
  Store store_{ledger_};
};

TEST_F(Stored, ResponsesStayWithinTheirShareAndTheLeastRecentlyUsedGoFirst) {
  for (int id = 0; id < 100; ++id) {
    ASSERT_TRUE(add(std::to_string(id), 100'000));
    ASSERT_TRUE(has("0"));
    ASSERT_LE(ledger_->used(), 1U << 20);
  }
  EXPECT_FALSE(add("huge", 1 << 20));
  EXPECT_EQ(std::tuple(has("1"), has("98"), has("99"), has("huge")),
            std::tuple(false, true, true, false));
}

TEST_F(Stored, TurnsAreSharedAndChargedForAsLongAsTheyLive) {
  ASSERT_TRUE(add("first", 500'000));
  ASSERT_TRUE(add("second", 10, store_.find("first", "ann")->turns));
  EXPECT_TRUE(store_.remove("first", "ann"));
  EXPECT_THAT(ledger_->used(), testing::AllOf(testing::Gt(500'000U), testing::Lt(510'000U)));
  EXPECT_EQ(store_.find("second", "ann")->turns.size(), 2U);
  EXPECT_TRUE(store_.remove("second", "ann"));
  EXPECT_EQ(ledger_->used(), 0U);
}

TEST_F(Stored, ResponsesAreOnlyTheirOwners) {
  ASSERT_TRUE(add("id", 1));
  EXPECT_EQ(store_.find("id", "bob"), nullptr);
  EXPECT_FALSE(store_.remove("id", "bob"));
  EXPECT_TRUE(has("id"));
}

}  // namespace
}  // namespace plait::api::responses
