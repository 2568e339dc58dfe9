// What masks and grammars cost in work and memory, and what happens at the limits.
#include <fmt/core.h>
#include <gmock/gmock.h>

#include <list>

#include "grammar/rig.h"
#include "grammar/translate.h"

namespace plait::grammar {
namespace {

using testing::HasSubstr;
using testing::IsEmpty;

// A % after "xy" would fork into 160,000 parses, which is more than the parser may have.
Constraint with_costly_branch() {
  std::string source = R"(root ::= [ab]* "x" "y" ("z")";
  for (int copy = 0; copy < 400; ++copy) source += fmt::format(R"( | (wide | "z") "{}")", copy);
  source += ")\nwide ::= \"z\"";
  for (int copy = 0; copy < 400; ++copy) source += R"( | [%] "!")";
  return ebnf(source);
}

TEST(Cost, OfAMaskDoesNotGrowWithTheAnswerOfAnAmbiguousGrammar) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {R"(root ::= ([a-zA-Z]+ " "?)+)", "the rain "},
      {"root ::= sentence+\nsentence ::= word+ \".\"\nword ::= [a-zA-Z]+ \" \"?", "the rain "},
      {"root ::= word{1,5000}\nword ::= letter+ \" \"?\nletter ::= [a-z]", "the rain "},
      {"root ::= word root | word\nword ::= [a-z] word | [a-z] \" \"?", "the rain "},
      {R"g(root ::= root [-+] root | "-" root | "(" root ")" | [0-9]+)g", "12+(3--4)-"},
      {R"(root ::= ([a-z ]?){3000} ".")", "the rain "},
      {R"(root ::= .{1,100000})", "the rain "},
  };
  for (const auto& [source, words] : cases) {
    const Judge judge(ebnf(source));
    MaskCache cache(kMiB);
    Work allowance = 0;
    Matcher matcher(cache, judge.grammar(), judge.roles(), allowance);
    for (int round = 0; round < 60; ++round) {
      for (const TokenId token : tokens_of(words)) {
        allowance = 30'000;
        ASSERT_TRUE(matcher.prepare()) << source << " in round " << round;
        ASSERT_EQ(matcher.count_allowed({&token, 1}), 1) << source << " in round " << round;
        matcher.advance(token);
      }
    }
  }
}

TEST(Cost, OfARegexDoesNotGrowWithItsCounts) {
  EXPECT_EQ(translate(regex("^.{1,1000000}$")).nodes(), translate(regex("^.{1,2}$")).nodes());
  const Judge judge(regex(".{1,1000}"));
  EXPECT_TRUE(judge.takes(std::string(999, 'x') + "é"));
  EXPECT_FALSE(judge.takes(std::string(1000, 'x') + "é"));
}

TEST(Limits, AreMetAtTheSameTokenWhateverTheDraftsAndTheCache) {
  const Judge judge(with_costly_branch());
  for (const std::int64_t cache_bytes : {std::int64_t{0}, 64 * kMiB}) {
    MaskCache cache(cache_bytes);
    Work allowance = kMuchWork;
    Matcher matcher(cache, judge.grammar(), judge.roles(), allowance);
    ASSERT_TRUE(matcher.prepare());
    const std::vector<TokenId> drafts = {token_of("x"), token_of("y")};
    EXPECT_EQ(matcher.count_allowed(drafts), 1);
    EXPECT_THAT(Judge::allowed(matcher, drafts), IsEmpty());
    EXPECT_EQ(matcher.fault(), "");

    matcher.advance(token_of("a"));
    matcher.advance(token_of("x"));
    EXPECT_EQ(Judge::allowed(matcher), tokens_of("y"));
    matcher.advance(token_of("y"));
    EXPECT_THAT(Judge::allowed(matcher), IsEmpty());
    EXPECT_THAT(std::string(matcher.fault()), HasSubstr("less ambiguous"));
  }
}

TEST(MaskCache, StaysWithinItsLimitOverManyGrammars) {
  MaskCache cache(256 * kKiB);
  for (int index = 0; index < 300; ++index) {
    const Judge judge(regex(fmt::format("[a-z ]{{{}}}", 10 + index)));
    Work allowance = kMuchWork;
    Matcher matcher(cache, judge.grammar(), judge.roles(), allowance);
    ASSERT_THAT(Judge::allowed(matcher), testing::Contains(token_of("a")));
    ASSERT_LE(cache.memory_bytes(), 256 * kKiB);
  }
}

TEST(MaskCache, DropsLargeStatesThatDoNotFitAndEveryMatcherStillGetsItsMask) {
  constexpr int kMatchers = 12;
  constexpr int kDepth = 400;
  const Judge judge(ebnf(R"g(root ::= "(" root ")" | "[" root "]" | "x")g"));
  MaskCache cache(32 * kKiB);
  Work allowance = kMuchWork;
  std::list<Matcher> matchers;
  for (int index = 0; index < kMatchers; ++index) {
    Matcher& matcher = matchers.emplace_back(cache, judge.grammar(), judge.roles(), allowance);
    for (int depth = 0; depth < kDepth; ++depth)
      matcher.advance(token_of(depth == index ? "[" : "("));
    matcher.advance(token_of("x"));
    matcher.prepare();
  }
  EXPECT_GT(cache.memory_bytes(), 64 * kKiB);
  cache.trim();
  EXPECT_LE(cache.memory_bytes(), 32 * kKiB);
  for (Matcher& matcher : matchers) EXPECT_EQ(Judge::allowed(matcher), tokens_of(")"));
}

Constraint large_text(char letter) {
  return {Constraint::Kind::text, std::string(200'000, letter)};
}

TEST(Compiler, LetsASmallGrammarPassALargeOneThatWaitsForMemory) {
  Compiler compiler(tiny_tokenizer(), tiny_tokenizer().size(), {kEnd}, [] {});
  auto first = compiler.compile(large_text('a'));
  const auto second = compiler.compile(large_text('b'));
  const auto small = compiler.compile(regex("a"));
  EXPECT_TRUE(first->is_ready());
  EXPECT_TRUE(small->is_ready());
  EXPECT_FALSE(second->is_ready());
  EXPECT_EQ(compiler.compile(regex("a")), small);
  first.reset();
  wait_for(*second);
  EXPECT_EQ(second->network().edges.at(0).first, 'b');
}

TEST(Compiler, WithNoThreadCompilesAWaitingGrammarWhenAskedAndThereIsRoom) {
  Compiler compiler(tiny_tokenizer(), tiny_tokenizer().size(), {kEnd}, nullptr);
  auto first = compiler.compile(large_text('a'));
  const auto second = compiler.compile(large_text('b'));
  compiler.compile_waiting();
  EXPECT_FALSE(second->is_ready());
  first.reset();
  compiler.compile_waiting();
  EXPECT_TRUE(second->is_ready());
}

TEST(Compiler, ForgetsOldGrammarsThatNobodyHolds) {
  Compiler compiler(tiny_tokenizer(), tiny_tokenizer().size(), {kEnd}, [] {});
  const auto held = compiler.compile(regex("held"));
  const std::weak_ptr<const Grammar> dropped = compiler.compile(regex("dropped"));
  EXPECT_FALSE(dropped.expired());
  for (int index = 0; index < 10 && !dropped.expired(); ++index) {
    compiler.compile(schema(fmt::format("{{\"const\": {:>900000}}}", index)));
  }
  EXPECT_TRUE(dropped.expired());
  EXPECT_EQ(compiler.compile(regex("held")), held);
}

}  // namespace
}  // namespace plait::grammar
