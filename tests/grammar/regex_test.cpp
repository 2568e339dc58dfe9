// Regexes against PCRE2, and numbers against strtod.
#include "grammar/regex.h"

#include <gmock/gmock.h>

#include <cmath>

#include "grammar/formats.h"
#include "grammar/numbers.h"
#include "grammar/rig.h"
#include "text/pattern.h"

namespace plait::grammar {
namespace {

using testing::HasSubstr;

std::string random_regex(std::mt19937& random, int depth) {
  const auto pick = [&](std::vector<std::string> options) {
    return options[random() % options.size()];
  };
  std::string source;
  for (auto count = 1 + random() % 3; count > 0; --count) {
    if (random() % 8 == 0) {
      source += pick({"^", "$", "|"});
      continue;
    }
    source += depth > 0 && random() % 3 == 0
                  ? pick({"(", "(?:"}) + random_regex(random, depth - 1) + ")"
                  : pick({"a", "b", "1", ".", "[a-b]", "[^a]", "\\d", "\\D", "[\\d-]", "\\x61"});
    source += pick({"", "", "", "*", "+", "?", "{2}", "{1,2}", "{2,}", "*?"});
  }
  return source;
}

TEST(Regex, MatchesWhatPcre2Does) {
  std::vector<std::string> texts = {""};
  for (size_t index = 0; texts[index].size() < 4; ++index) {
    for (const char* last : {"a", "b", "1", "-"}) texts.push_back(texts[index] + last);
  }
  std::mt19937 random(1);
  for (int round = 0; round < 100; ++round) {
    const std::string source = random_regex(random, 2);
    for (const Match match : {Match::whole, Match::anywhere}) {
      Budget budget;
      const Automaton automaton = regex_automaton(source, match, budget);
      const auto reference =
          text::Pattern::regex(match == Match::whole ? "^(?:" + source + ")$" : source);
      for (const std::string& text : texts) {
        ASSERT_EQ(automaton.accepts(to_characters(text)), reference.occurs_in(text))
            << source << " on " << text;
      }
    }
  }
}

TEST(Regex, AsAConstraintTakesWhatPcre2Matches) {
  std::mt19937 random(6);
  for (int round = 0; round < 100; ++round) {
    const std::string source = random_regex(random, 2);
    if (!refusal_of(regex(source)).empty()) {
      Budget budget;
      ASSERT_TRUE(regex_automaton(source, Match::whole, budget).empty()) << source;
      continue;
    }
    const Judge judge(regex(source));
    const auto reference = text::Pattern::regex("^(?:" + source + ")$");
    for (int trial = 0; trial < 30; ++trial) {
      std::string text(random() % 6, ' ');
      for (char& character : text) character = "ab1-"[random() % 4];
      ASSERT_EQ(judge.takes(text), reference.occurs_in(text)) << source << " on " << text;
    }
  }
}

TEST(Regex, TakesARangeOfCharactersAtEveryBorderOfUtf8) {
  const std::vector<int> borders = {0x7F,   0x80,    0xBF,    0xC0,    0x7FF,
                                    0x800,  0xFFF,   0x1041,  0xD7FF,  0xE000,
                                    0xFFFF, 0x10000, 0x3FFFF, 0x41041, 0x10FFFF};
  for (const int first : borders) {
    for (const int last : borders) {
      if (last < first) continue;
      const Judge judge(regex(fmt::format(R"([\u{{{:x}}}-\u{{{:x}}}])", first, last)));
      for (const int code : {first - 1, first, (first + last) / 2, last, last + 1}) {
        if (code > 0x10FFFF || (code >= 0xD800 && code < 0xE000)) continue;
        ASSERT_EQ(judge.takes(to_utf8(std::u32string(1, code))), code >= first && code <= last)
            << std::hex << code << " in " << first << "-" << last;
      }
    }
  }
}

TEST(Regex, GeneratesOnlyWhatMatches) {
  std::mt19937 random(2);
  for (const std::string source : {R"([A-Z][a-z]+( [a-z]+){0,3}[.!])", R"([^,\n]{1,12},[0-9]{2})",
                                   "(é|[α-ω]|😀)+x?", "[^;]*e[a-h][^;]*;"}) {
    const Judge judge(regex(source));
    const auto reference = text::Pattern::regex("\\A(?:" + source + ")\\z");
    int ended = 0;
    for (int round = 0; round < 20; ++round) {
      const auto text = judge.random_text(random, ".!,;x the");
      ended += text.has_value();
      EXPECT_TRUE(!text || reference.occurs_in(*text)) << source << " gave " << *text;
    }
    EXPECT_GT(ended, 10) << source;
  }
}

TEST(Regex, ReadsEscapesAndOddClasses) {
  EXPECT_TRUE(Judge(regex(R"(\u00e9\ud83d\ude00\u{1F600}\t\.[[\]][^](?<n>a{,2})b{x)"))
                  .takes("é😀😀\t.]\naab{x"));
  EXPECT_TRUE(Judge(regex("(?s:.).")).takes("\na"));
  EXPECT_FALSE(Judge(regex("(?s:.).")).takes("a\n"));
}

// PCRE2 is the reference. Every text of up to four characters is tried.
TEST(Regex, LooksAroundAndTakesFlagsAsPcreDoes) {
  std::vector<std::string> texts = {""};
  for (size_t done = 0; texts[done].size() < 4; ++done) {
    for (const char letter : {'a', 'b', 'c', 'B', '-'}) texts.push_back(texts[done] + letter);
  }
  for (const char* source : {"^(?=.*a)(?=.*b)(?!.*cc).{3,}$",
                             "^((?!ab).)*$",
                             "a(?=b|$)",
                             "^(?!^a*$)[ab]+c?$",
                             "^(?=a(?!b))..",
                             "b(?!^)(?!c)",
                             "^(a|(?=.{2}$)b+)c?$",
                             "^(?!)",
                             "^(?=(ab)+c)a",
                             "^[a-c-]+(?<!-)$",
                             "(?<=ab)c",
                             "(?<!^a)b",
                             "(?<=^|-)a(?<!ca)",
                             R"(\bab?\b)",
                             R"(a\B.)",
                             R"(^(?!.*\bb\b).+)",
                             "a(?=.(?<=ab))",
                             "(?i)^ab+$",
                             "^((?i)b)[^b]",
                             "^(?i:[^b]|a(?-i)b)b",
                             "^[[:upper:]-][^[:alpha:]]",
                             R"(^\pL+$)"}) {
    Budget budget;
    const Automaton ours = regex_automaton(source, Match::anywhere, budget);
    const text::Pattern theirs = text::Pattern::regex(source);
    for (const std::string& text : texts) {
      ASSERT_EQ(ours.accepts(to_characters(text)), theirs.occurs_in(text)) << source << " " << text;
    }
  }
}

TEST(Regex, RefusesWhatNoAutomatonCanDo) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {R"((a)\1)", R"(At character 4, \1 is not supported)"},
      {"(?=a)b", "No answer can meet it"},
      {R"(\p{Klingon})", "general categories"},
      {"(?<!a$)b", "a lookbehind can hold no"},
      {"(?x)a", "flags"},
      {"(a", "a ) is missing"},
      {"a)", "closes nothing"},
      {"[a", "ends too soon"},
      {"[z-a]", "backwards"},
      {"a**", "nothing to repeat"},
      {"a{3,2}", "wrong order"},
      {"a{99999999999}", "a count is over"},
      {"\xFF", "not valid UTF-8"},
      {"a^b", "No answer can meet it"},
      {std::string(100'000, '('), "nested too deeply"},
      {"(a{999}){999}($|b)c?", "too complex"},
      {"((){99999}){99999}($|b)c?", "too complex"},
  };
  for (const auto& [source, message] : cases)
    EXPECT_THAT(refusal_of(regex(source)), HasSubstr(message));
}

TEST(Numbers, AreWithinTheirLimitsExactlyWhenStrtodSaysSo) {
  std::mt19937 random(3);
  const auto decimal = [&](bool is_whole) {
    const std::vector<std::string> wholes = {"0", "1", "9", "10", "19", "20", "100", "105"};
    const std::vector<std::string> fractions = {"", "", ".0", ".5", ".05", ".50", ".51", ".499"};
    std::string text = wholes[random() % wholes.size()];
    if (!is_whole) text += fractions[random() % fractions.size()];
    return std::stod(text) != 0 && random() % 3 == 0 ? "-" + text : text;
  };
  for (int round = 0; round < 40; ++round) {
    const NumberLimit low{decimal(false), random() % 2 == 0};
    const NumberLimit high{decimal(false), random() % 2 == 0};
    NumberKind kind{.is_whole = round % 2 == 0, .lower_limits = {low}, .upper_limits = {high}};
    if (round % 4 == 0) kind.divisors = {{5, 0}};
    Budget budget;
    const Automaton numbers = number_automaton(kind, budget);
    for (int trial = 0; trial < 200; ++trial) {
      const std::string text = decimal(kind.is_whole);
      const double above = std::stod(text) - std::stod(low.decimal);
      const double below = std::stod(high.decimal) - std::stod(text);
      const bool expected = (low.is_exclusive ? above > 0 : above >= 0) &&
                            (high.is_exclusive ? below > 0 : below >= 0) &&
                            (kind.divisors.empty() || std::fmod(std::stod(text), 5) == 0);
      ASSERT_EQ(numbers.accepts(to_characters(text)), expected)
          << text << " from " << low.decimal << " to " << high.decimal;
    }
  }
}

TEST(Formats, TellGoodValuesFromBad) {
  struct Case {
    std::string format;
    std::vector<std::string> good;
    std::vector<std::string> bad;
  };
  const std::vector<Case> cases = {
      {"date",
       {"2024-02-29", "2000-02-29", "1999-12-31"},
       {"2023-02-29", "1900-02-29", "2024-04-31", "0000-01-01"}},
      {"time", {"23:59:59Z", "08:30:06.283+01:00"}, {"24:00:00Z", "08:30:06"}},
      {"date-time", {"1963-06-19T08:30:06Z"}, {"1963-06-19 08:30:06Z"}},
      {"duration", {"P4DT12H30M5S", "P2W", "PT36H"}, {"P", "PT1D", "P1YT"}},
      {"email", {"joe.bloggs+x@example.com"}, {"joe", ".joe@example.com", "a@-b"}},
      {"hostname", {"www.example.com"}, {"a..b", "a_b"}},
      {"ipv4", {"192.168.0.255"}, {"256.1.1.1", "1.2.3", "01.2.3.4"}},
      {"ipv6", {"::", "::1", "fe80::a:1", "1:2:3:4:5:6:7:8"}, {"1::2::3", "1:2:3", "12345::"}},
      {"uri", {"https://u@example.com:80/a%20b?q=1#f", "urn:isbn:0451"}, {"/path", "http://a b"}},
      {"uuid", {"2eb8aa08-AA98-11ea-b4aa-73b441d16380"}, {"2eb8aa08aa9811eab4aa73b441d16380"}},
  };
  for (const Case& test : cases) {
    Budget budget;
    const Automaton values = regex_automaton(*format_regex(test.format), Match::whole, budget);
    for (const std::string& text : test.good)
      EXPECT_TRUE(values.accepts(to_characters(text))) << text;
    for (const std::string& text : test.bad)
      EXPECT_FALSE(values.accepts(to_characters(text))) << text;
  }
}

}  // namespace
}  // namespace plait::grammar
