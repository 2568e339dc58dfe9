// EBNF, constraints made of parts, and the matcher.
#include <gmock/gmock.h>

#include "grammar/lookahead.h"
#include "grammar/rig.h"

namespace plait::grammar {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;
using Kind = Constraint::Kind;

TEST(Ebnf, ReadsTheUsualSyntax) {
  const Judge judge(ebnf(R"g(
    # Sums, with left recursion.
    root ::= sum ( "=" sum )?
    sum  ::= sum [-+] term
           | term
    term ::= [0-9]{1,3} | "(" sum ")" | "\"" ( [^"\\] | "\\" . )* "\"" | odd-name_2
    odd-name_2 ::= ("\u00e9" | ) "x"{2,}
  )g"));
  for (const char* text : {"1+(20-3)=18", R"("a\"é")", "éxx", "xxx"})
    EXPECT_TRUE(judge.takes(text)) << text;
  for (const char* text : {"", "1+", "1234", "(1", "1=2=3", "éx", R"("a\")"}) {
    EXPECT_FALSE(judge.takes(text)) << text;
  }
}

TEST(Ebnf, CountsRepetitionsExactly) {
  for (const std::string part : {"[a]", "\"a\"", "[^b]"}) {
    const Judge judge(ebnf("root ::= " + part + "{130,400} \"b\""));
    for (const int count : {129, 130, 131, 257, 386, 400, 401}) {
      EXPECT_EQ(judge.takes(std::string(count, 'a') + "b"), count >= 130 && count <= 400)
          << part << count;
    }
  }
}

TEST(Ebnf, KeepsTheOrderOfAVeryLongSequence) {
  std::string source = "root ::=";
  std::string text;
  for (int number = 0; number < 400; ++number) {
    source += " (\"" + std::to_string(number) + "\" | \"x\")";
    text += number % 3 == 0 ? "x" : std::to_string(number);
  }
  const Judge judge(ebnf(source));
  EXPECT_TRUE(judge.takes(text));
  EXPECT_TRUE(judge.takes(std::string(400, 'x')));
  EXPECT_FALSE(judge.takes(std::string(399, 'x')));
  EXPECT_FALSE(judge.takes(std::string(401, 'x')));
}

TEST(Ebnf, SurvivesRulesThatLoopWithoutReading) {
  EXPECT_TRUE(Judge(ebnf("root ::= root{0,2}")).takes(""));
  EXPECT_TRUE(Judge(ebnf(R"(root ::= (root | "a"?)* "b")")).takes("aabb"));
  std::string chain = "root ::= r0\nr3000 ::= \"a\"\n";
  for (int rule = 0; rule < 3000; ++rule) {
    chain += "r" + std::to_string(rule) + " ::= r" + std::to_string(rule + 1) + "\n";
  }
  EXPECT_TRUE(Judge(ebnf(chain)).takes("a"));
}

TEST(Ebnf, NeverEntersARuleThatCannotEnd) {
  const Judge judge(ebnf("root ::= \"a\" | \"b\" endless\nendless ::= \"c\" endless"));
  Matcher matcher = judge.start();
  EXPECT_EQ(Judge::allowed(matcher), tokens_of("a"));
}

TEST(Ebnf, SaysWhereItIsWrong) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"root ::= a\na ::= \"x\" b", "At line 2, column 11, the rule b is not defined"},
      {"start ::= \"x\"", "no rule named root"},
      {"root ::= \"x\nb ::= \"y\"", "a closing quote is missing"},
      {"root ::= \"x\"\nroot ::= \"y\"", "defined again"},
      {"root = \"x\"", "should begin"},
      {"root ::= (\"x\"", "a ) is missing"},
      {"root ::= root", "No answer can meet it"},
      {"root ::= " + std::string(100'000, '('), "nested too deeply"},
  };
  for (const auto& [source, message] : cases)
    EXPECT_THAT(refusal_of(ebnf(source)), HasSubstr(message));
}

TEST(Parts, LetThinkingRunFreeBeforeAList) {
  const Constraint number = schema(R"({"type": "integer"})");
  const Constraint more{.kind = Kind::repetition, .parts = {{Kind::text, ", "}, number}};
  const Constraint answer{.kind = Kind::choice,
                          .parts = {{.parts = {number, more}}, {Kind::text, "none"}}};
  const Judge judge(
      {.parts = {{Kind::text_without, "</think>"}, {Kind::text, "</think>"}, answer}});
  EXPECT_TRUE(judge.takes("é < </thin </think>1, 22, 3"));
  EXPECT_TRUE(judge.takes("<</think>none"));
  EXPECT_FALSE(judge.takes("a</think>b</think>1"));
  EXPECT_FALSE(judge.takes("no end"));
}

TEST(Parts, AreBlamedByTheirOwnField) {
  Constraint part = regex("(");
  part.field = "tools[1]";
  EXPECT_THAT(refusal_of({.parts = {regex("a"), part}, .field = "tools"}), HasSubstr("tools[1]: "));
}

TEST(Matcher, AllowsExactlyTheTokensThatContinueTheText) {
  const std::vector<std::string> texts = {"the rain", "the end", "café"};
  const Judge judge(regex("the (rain|end)|café"));
  for (const std::string& whole : texts) {
    Matcher matcher = judge.start();
    std::string text;
    for (const TokenId token : tokens_of(whole)) {
      std::vector<TokenId> expected;
      for (TokenId id = 0; id < tiny_tokenizer().size(); ++id) {
        const std::string longer = text + std::string(tiny_tokenizer().token_bytes(id));
        const auto is_begun = [&](const std::string& full) { return full.starts_with(longer); };
        if (std::ranges::any_of(texts, is_begun)) expected.push_back(id);
      }
      EXPECT_EQ(Judge::allowed(matcher), expected) << text;
      text += tiny_tokenizer().token_bytes(token);
      EXPECT_EQ(matcher.advance(token), text == whole);
    }
    EXPECT_THAT(Judge::allowed(matcher), ElementsAre(kEnd));
  }
}

TEST(Matcher, LooksPastDraftsWithoutMoving) {
  const Judge judge(regex("123|124"));
  Matcher matcher = judge.start();
  ASSERT_TRUE(matcher.prepare());
  EXPECT_EQ(matcher.count_allowed(tokens_of("1253")), 2);
  EXPECT_EQ(Judge::allowed(matcher, tokens_of("12")), tokens_of("34"));
  EXPECT_THAT(Judge::allowed(matcher, tokens_of("13")), IsEmpty());
  EXPECT_EQ(Judge::allowed(matcher), tokens_of("1"));
}

TEST(Matcher, KeepsTheMasksOfEveryBranchWhenItsAllowanceIsSpent) {
  const Judge judge(regex("1(23|45|46)"));
  MaskCache cache(4 * kMiB);
  Work allowance = kMuchWork;
  Matcher matcher(cache, judge.grammar(), judge.roles(), allowance);
  ASSERT_TRUE(matcher.prepare());
  EXPECT_EQ(matcher.count_allowed(tokens_of("12")), 2);
  EXPECT_EQ(matcher.count_allowed(tokens_of("14")), 2);
  allowance = 0;
  EXPECT_EQ(Judge::allowed(matcher, tokens_of("12")), tokens_of("3"));
  matcher.advance(token_of("1"));
  EXPECT_EQ(Judge::allowed(matcher, tokens_of("2")), tokens_of("3"));
  matcher.advance(token_of("4"));
  EXPECT_EQ(Judge::allowed(matcher), tokens_of("56"));
}

TEST(Lookahead, GivesTheUsualTokensOfForcedTextAndStopsWhereItIsFree) {
  const Judge judge(regex("the rain in the end(1|2)[a-z]+"));
  Matcher matcher = judge.start();
  ASSERT_TRUE(matcher.prepare());
  const std::vector<TokenId> usual = tokens_of("the rain in the end");
  std::vector<TokenId> drafts;
  for (const TokenId token : usual) {
    const auto ways = Lookahead(matcher, drafts).ways();
    ASSERT_EQ(ways.size(), 1U);
    EXPECT_EQ(ways[0].token, token);
    drafts.push_back(token);
    EXPECT_EQ(ways[0].is_inner, drafts.size() < usual.size());
  }
  EXPECT_EQ(Lookahead(matcher, drafts).ways().size(), 2U);
  drafts.push_back(token_of("2"));
  Lookahead free(matcher, drafts);
  EXPECT_TRUE(free.ways().empty());
  EXPECT_TRUE(free.allows(token_of("x")));
  EXPECT_FALSE(free.allows(token_of("7")));
}

TEST(Matcher, AllowsASpecialTokenOnlyAsAMarker) {
  const Judge plain(regex(".+"));
  Matcher matcher = plain.start();
  EXPECT_THAT(Judge::allowed(matcher), Not(Contains(testing::AnyOf(0, kImStart, kEnd))));
  EXPECT_EQ(matcher.count_allowed(std::vector{kImStart}), 0);

  const Judge marked({Kind::text, "<|im_start|>a"}, {kImStart});
  EXPECT_TRUE(marked.takes("<|im_start|>a"));
  EXPECT_FALSE(marked.takes("<|im_start|><|im_start|>"));
}

}  // namespace
}  // namespace plait::grammar
