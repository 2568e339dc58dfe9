// Masks against plain references: a recognizer for random grammars, and a token-by-token parse.
#include <fmt/core.h>
#include <gmock/gmock.h>

#include <bit>

#include "grammar/rig.h"
#include "grammar/translate.h"
#include "support/files.h"

namespace plait::grammar {
namespace {

// It is a text, a rule, or a group of alternatives, with a count.
struct Element {
  std::string text;
  int rule = -1;
  std::vector<std::vector<Element>> group;
  Counts times{1, 1};
};

constexpr int kRandomRules = 3;

Element random_group(std::mt19937& random, int depth) {
  const std::vector<std::string> texts = {"t", "h", "e", " ", "th", "é", "è", ""};
  const std::vector<Counts> counts = {{0, 1}, {0, kUnbounded}, {1, kUnbounded}, {2, kUnbounded},
                                      {2, 2}, {0, 3},          {2, 4},          {3, 3}};
  Element group;
  group.group.resize(1 + random() % 3);
  for (std::vector<Element>& sequence : group.group) {
    sequence.resize(random() % 4);
    for (Element& element : sequence) {
      const auto kind = random() % 6;
      if (kind == 0 && depth > 0) element = random_group(random, depth - 1);
      if (kind == 1 || kind == 2) element.rule = static_cast<int>(random() % kRandomRules);
      element.text = texts[random() % texts.size()];
      if (random() % 3 == 0) element.times = counts[random() % counts.size()];
    }
  }
  return group;
}

std::string source_of(const Element& element, bool is_whole_rule = false) {
  std::string source =
      element.rule >= 0 ? fmt::format("r{}", element.rule) : fmt::format("\"{}\"", element.text);
  if (!element.group.empty()) {
    source.clear();
    for (const std::vector<Element>& sequence : element.group) {
      if (&sequence != element.group.data()) source += " |";
      for (const Element& part : sequence) source += " " + source_of(part);
    }
    if (!is_whole_rule) source = "(" + source + ")";
  }
  if (element.times == Counts{1, 1}) return source;
  return fmt::format("{}{{{},{}}}", source, element.times.min,
                     element.times.max == kUnbounded ? "" : std::to_string(element.times.max));
}

// Finds where in a text each rule can end from each start, by iterating to a fixed point. A set of
// places is a bitmask, and the place past the text's end stands for any longer text.
class Recognizer {
 public:
  Recognizer(const std::vector<Element>& rules, std::string text)
      : text_(std::move(text)), ends_(rules.size(), std::vector<Places>(text_.size() + 2)) {
    for (bool has_grown = true; std::exchange(has_grown, false);) {
      for (size_t rule = 0; rule < rules.size(); ++rule) {
        for (size_t start = 0; start < text_.size() + 2; ++start) {
          const Places ends = after(rules[rule], Places{1} << start);
          has_grown |= std::exchange(ends_[rule][start], ends) != ends;
        }
      }
    }
  }

  bool is_whole() const { return (ends_[0][0] >> text_.size() & 1) != 0; }
  bool is_prefix() const { return ends_[0][0] >> text_.size() != 0; }

 private:
  using Places = std::uint64_t;

  Places after(const Element& element, Places starts) const {
    Places ends = 0;
    for (int count = 0; count <= element.times.max && starts != 0; ++count) {
      if (count >= element.times.min) {
        if ((starts & ~ends) == 0) break;
        ends |= starts;
      }
      if (count < element.times.max) starts = after_one(element, starts);
    }
    return ends;
  }

  Places after_one(const Element& element, Places starts) const {
    Places ends = 0;
    for (const std::vector<Element>& sequence : element.group) {
      Places places = starts;
      for (const Element& part : sequence) places = after(part, places);
      ends |= places;
    }
    for (; element.group.empty() && starts != 0; starts &= starts - 1) {
      const size_t start = std::countr_zero(starts);
      const auto rest = std::string_view(text_).substr(std::min(start, text_.size()));
      if (element.rule >= 0) {
        ends |= ends_[element.rule][start];
      } else if (rest.starts_with(element.text) || element.text.starts_with(rest)) {
        ends |= Places{1} << std::min(start + element.text.size(), text_.size() + 1);
      }
    }
    return ends;
  }

  std::string text_;
  std::vector<std::vector<Places>> ends_;
};

// The second matcher has next to no cache and no allowance, so it stops and collects all the time.
TEST(Masks, AreThoseOfAPlainRecognizerForRandomGrammars) {
  std::vector<TokenId> candidates;
  for (TokenId id = kEnd + 1; id < tiny_tokenizer().size(); ++id) {
    const std::string_view text = tiny_tokenizer().token_bytes(id);
    if (text.find_first_not_of("the éè") == std::string_view::npos) candidates.push_back(id);
  }
  std::mt19937 random(5);
  int masks = 0;
  for (int round = 0; round < 120; ++round) {
    std::vector<Element> rules;
    std::string source = "root ::= r0\n";
    for (int rule = 0; rule < kRandomRules; ++rule) {
      rules.push_back(random_group(random, 1));
      source += fmt::format("r{} ::= {}\n", rule, source_of(rules.back(), true));
    }
    SCOPED_TRACE(source);
    ASSERT_EQ(refusal_of(ebnf(source)).empty(), Recognizer(rules, "").is_prefix());
    if (!Recognizer(rules, "").is_prefix()) continue;

    const Judge judge(ebnf(source));
    Matcher matcher = judge.start();
    MaskCache small_cache(0);
    Work allowance = 0;
    Matcher starved(small_cache, judge.grammar(), judge.roles(), allowance);
    for (std::string text; text.size() < 9; ++masks) {
      std::vector<TokenId> expected;
      for (const TokenId id : candidates) {
        const std::string longer = text + std::string(tiny_tokenizer().token_bytes(id));
        if (Recognizer(rules, longer).is_prefix()) expected.push_back(id);
      }
      const TokenId token = expected.empty() ? kEnd : expected[random() % expected.size()];
      if (Recognizer(rules, text).is_whole()) expected.insert(expected.begin(), kEnd);
      ASSERT_EQ(Judge::allowed(matcher), expected) << "after '" << text << "'";
      for (allowance = 0; !starved.prepare(); allowance = 200) small_cache.trim();
      ASSERT_EQ(Judge::allowed(starved), expected) << "after '" << text << "'";
      if (token == kEnd) break;
      text += tiny_tokenizer().token_bytes(token);
      EXPECT_EQ(matcher.advance(token), starved.advance(token));
    }
  }
  EXPECT_GT(masks, 400);
}

// The reference uses neither slices nor tries.
void check_token_by_token(const text::Tokenizer& tokenizer, const Constraint& constraint,
                          const std::string& answer) {
  SCOPED_TRACE(constraint.source);
  Compiler compiler(tokenizer, tokenizer.size(), {}, [] {});
  const auto grammar = compiler.compile(constraint);
  MaskCache cache(64 * kKiB);
  const TokenRoles roles;
  Work work = kMuchWork;
  Matcher matcher(cache, *grammar, roles, work);
  EarleyClosure closure;
  Parser parser(grammar->network(), closure);
  const auto after = [&](StateId state, TokenId id) {
    for (const char byte : tokenizer.token_bytes(id)) {
      if ((state = parser.next(state, static_cast<std::uint8_t>(byte), work)) < 0) break;
    }
    return state;
  };

  StateId state = parser.start(work);
  std::vector<std::uint32_t> mask(Matcher::mask_words(tokenizer.size()));
  for (const TokenId token : tokenizer.encode(answer, false)) {
    std::vector<std::uint32_t> expected(mask.size());
    for (TokenId id = 0; id < tokenizer.size(); ++id) {
      if (after(state, id) > 0 && !tokenizer.is_special(id) && !tokenizer.token_bytes(id).empty()) {
        add_token(expected, id);
      }
    }
    matcher.list_allowed({}, mask);
    ASSERT_TRUE(mask == expected) << "before '" << tokenizer.token_bytes(token) << "'";
    ASSERT_TRUE(has_token(mask, token));
    matcher.advance(token);
    state = after(state, token);
  }
}

void check_slices(const text::Tokenizer& tokenizer) {
  check_token_by_token(tokenizer, Constraint::json_object(), R"({"é":"the"})");
  check_token_by_token(tokenizer, schema(R"({"maxLength": 9})"), R"("the 東京")");
  check_token_by_token(tokenizer, schema(R"({"pattern": "e$", "maxLength": 7})"), R"("in the")");
  check_token_by_token(tokenizer, regex(R"([^,]{3,12},[a-zA-Z]{0,5})"), "the end,the");
  check_token_by_token(tokenizer, regex(R"([A-Za-z ]{6}\S*)"), "in theé");
}

TEST(Masks, AreTheSameWithSlicesAsTokenByToken) { check_slices(tiny_tokenizer()); }

TEST(Masks, AreTheSameWithSlicesAsTokenByTokenInALargeVocabulary) {
  const std::filesystem::path folder = test::shared_data("tokenizers/qwen1.5");
  SKIP_WITHOUT(folder);
  check_slices(text::Tokenizer::load(folder));
}

}  // namespace
}  // namespace plait::grammar
