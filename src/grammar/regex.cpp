#include "grammar/regex.h"

#include <algorithm>
#include <span>

#include "grammar/scanner.h"

namespace plait::grammar {
namespace {

constexpr std::int64_t kUnitsPerProperty = 4000;
constexpr std::string_view kWordBoundary = R"((?<=\w)(?!\w)|(?<!\w)(?=\w))";
constexpr std::string_view kNoWordBoundary = R"((?<=\w)(?=\w)|(?<!\w)(?!\w))";

bool looks_past_itself(const Expression& expression) {
  return expression.looks_ahead() || expression.looks_behind() ||
         expression.kind == Expression::Kind::at_end ||
         std::ranges::any_of(expression.parts, looks_past_itself);
}

class RegexParser {
 public:
  RegexParser(std::string_view regex, Budget& budget) : in_(regex), budget_(budget) {}

  Expression parse() {
    Expression whole = choice(0);
    if (!in_.done()) in_.fail("a ) closes nothing");
    return whole;
  }

 private:
  Expression choice(int depth) {
    Expression options{.kind = Expression::Kind::choice};
    do {
      options.parts.push_back({.kind = Expression::Kind::sequence});
      while (!in_.done() && !in_.at_one_of(U"|)")) {
        options.parts.back().parts.push_back(quantified(atom(depth)));
      }
    } while (in_.skip(U"|"));
    return options;
  }

  Expression quantified(Expression part) {
    const std::optional<Counts> counts = in_.take_quantifier();
    if (!counts) return part;
    in_.skip(U"?");  // A lazy quantifier matches the same texts.
    Expression repetition{.kind = Expression::Kind::repetition, .counts = *counts};
    repetition.parts.push_back(std::move(part));
    return repetition;
  }

  Expression atom(int depth) {
    budget_.spend(32);
    if (in_.skip(U"(")) return group(depth + 1);
    if (in_.skip(U"^") || in_.skip(U"\\A")) return {.kind = Expression::Kind::at_start};
    if (in_.skip(U"$") || in_.skip(U"\\Z") || in_.skip(U"\\z")) {
      return {.kind = Expression::Kind::at_end};
    }
    if (in_.skip(U"\\b")) return RegexParser(kWordBoundary, budget_).parse();
    if (in_.skip(U"\\B")) return RegexParser(kNoWordBoundary, budget_).parse();
    if (in_.take_quantifier()) in_.fail("a quantifier has nothing to repeat");
    const int properties = in_.properties();
    CharacterSet set = !in_.skip(U".")        ? in_.take_set(flags_.ignores_case)
                       : flags_.dot_takes_all ? CharacterSet::all()
                                              : ~CharacterSet::of("\n\r\u2028\u2029");
    budget_.spend(kUnitsPerProperty * (in_.properties() - properties));
    return {Expression::Kind::characters, std::move(set)};
  }

  void read_flags() {
    for (bool is_on = true; !in_.at_one_of(U":)");) {
      if (!in_.at_one_of(U"isu-")) in_.fail("only the flags i, s and u are supported");
      const char32_t flag = in_.take();
      if (flag == '-') is_on = false;
      if (flag == 'i') flags_.ignores_case = is_on;
      if (flag == 's') flags_.dot_takes_all = is_on;
    }
  }

  std::optional<Expression::Kind> take_lookaround() {
    if (in_.skip(U"?=")) return Expression::Kind::lookahead;
    if (in_.skip(U"?!")) return Expression::Kind::negative_lookahead;
    if (in_.skip(U"?<=")) return Expression::Kind::lookbehind;
    if (in_.skip(U"?<!")) return Expression::Kind::negative_lookbehind;
    return std::nullopt;
  }

  Expression group(int depth) {
    if (depth > Scanner::kMaxDepth) in_.fail("groups are nested too deeply");
    const Flags outer_flags = flags_;
    const std::optional<Expression::Kind> kind = take_lookaround();
    if (!kind && (in_.skip(U"?<") || in_.skip(U"?P<"))) {
      while (in_.take() != '>') continue;
    } else if (!kind && in_.skip(U"?")) {
      read_flags();
      // Flags alone hold for the rest of the group around them.
      if (in_.take() == ')') return {.kind = Expression::Kind::sequence};
    }
    Expression inside = choice(depth);
    if (!in_.skip(U")")) in_.fail("a ) is missing");
    flags_ = outer_flags;
    if (!kind) return inside;
    Expression lookaround{.kind = *kind};
    if (lookaround.looks_behind() && looks_past_itself(inside)) {
      in_.fail("a lookbehind can hold no lookaround, \\b or $");
    }
    lookaround.parts.push_back(std::move(inside));
    return lookaround;
  }

  struct Flags {
    bool ignores_case = false;
    bool dot_takes_all = false;
  };

  Flags flags_;
  Scanner in_;
  Budget& budget_;
};

// Says whether there is no lookaround, and each anchor stands where a whole match meets it anyway.
bool anchors_are_idle(const Expression& expression, bool is_first, bool is_last) {
  using Kind = Expression::Kind;
  if (expression.kind == Kind::at_start) return is_first;
  if (expression.kind == Kind::at_end) return is_last;
  if (expression.looks_ahead() || expression.looks_behind()) return false;
  const bool is_choice = expression.kind == Kind::choice;
  const bool is_sequence = expression.kind == Kind::sequence;
  return std::ranges::all_of(expression.parts, [&](const Expression& part) {
    return anchors_are_idle(
        part, is_first && (is_choice || (is_sequence && &part == &expression.parts.front())),
        is_last && (is_choice || (is_sequence && &part == &expression.parts.back())));
  });
}

Symbol symbol_for(const Expression& expression, RuleSet& rules) {
  using Kind = Expression::Kind;
  if (expression.kind == Kind::characters) return one_of(expression.characters);
  if (expression.kind == Kind::repetition) {
    return rules.repeated(symbol_for(expression.parts[0], rules), expression.counts);
  }
  if (expression.kind != Kind::choice) return literal("");
  std::vector<Sequence> alternatives;
  for (const Expression& sequence : expression.parts) {
    alternatives.emplace_back();
    for (const Expression& part : sequence.parts) {
      alternatives.back().push_back(symbol_for(part, rules));
    }
  }
  return rules.add(alternatives);
}

// Gives the parts of a regex or a group that has no alternatives.
std::span<Expression> only_sequence(Expression& choice) {
  return choice.parts.size() == 1 ? std::span(choice.parts[0].parts) : std::span<Expression>();
}

// Finds the counts in x{1,9}$, where they are the lengths of the whole text. In x{1,9}y?$ they are
// too, if one does without the longest texts.
Counts* counts_of_lengths(std::span<Expression> parts) {
  using Kind = Expression::Kind;
  const auto is_run = [](const Expression& part) {
    return part.kind == Kind::repetition && part.parts[0].kind == Kind::characters;
  };
  if (parts.size() < 2 || !is_run(parts[0]) || parts.back().kind != Kind::at_end) return nullptr;
  const bool has_tail = parts.size() == 3 && is_run(parts[1]) && parts[1].counts == Counts{0, 1} &&
                        parts[0].counts.min <= 1 && parts[0].counts.max > 100;
  return parts.size() == 2 || has_tail ? &parts[0].counts : nullptr;
}

}  // namespace

// Rules count repetitions, which a DFA would unroll. Only lookarounds and anchors in the
// middle need the DFA.
Symbol add_regex(RuleSet& rules, AutomatonWriter& automata, std::string_view regex) {
  const Expression expression = RegexParser(regex, rules.budget()).parse();
  if (anchors_are_idle(expression, true, true)) return symbol_for(expression, rules);
  return automata.text(determinize(expression, Match::whole, rules.budget()));
}

Automaton regex_automaton(std::string_view regex, Match match, Budget& budget) {
  return determinize(RegexParser(regex, budget).parse(), match, budget);
}

CountedRegex counted_regex(std::string_view regex, Budget& budget) {
  Expression expression = RegexParser(regex, budget).parse();
  Counts lengths;
  const std::span<Expression> parts = only_sequence(expression);
  if (parts.size() >= 2 && parts[0].kind == Expression::Kind::at_start) {
    const bool looks_ahead = parts[1].kind == Expression::Kind::lookahead;
    if (Counts* counts =
            counts_of_lengths(looks_ahead ? only_sequence(parts[1].parts[0]) : parts.subspan(1))) {
      lengths = std::exchange(*counts, {std::min(counts->min, 1), kUnbounded});
    }
  }
  return {determinize(expression, Match::anywhere, budget), lengths};
}

std::string regex_for(std::string_view text) {
  std::string regex;
  for (const char character : text) {
    if (std::string_view(R"(\^$.|?*+()[]{}-)").find(character) != std::string_view::npos)
      regex += '\\';
    regex += character;
  }
  return regex;
}

Automaton texts_without(std::string_view part, Budget& budget) {
  Automaton all = Automaton::of_lengths({0, kUnbounded}, budget);
  if (part.empty()) return all;
  return all.subtract(regex_automaton(regex_for(part), Match::anywhere, budget), budget);
}

}  // namespace plait::grammar
