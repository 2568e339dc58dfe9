#include "grammar/regex.h"

#include <algorithm>

#include "grammar/scanner.h"

namespace plait::grammar {
namespace {

struct Expression {
  enum class Kind { characters, at_start, at_end, sequence, choice, repetition };

  Kind kind;
  CharacterSet characters;
  std::vector<Expression> parts;
  Counts counts{};
};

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
    if (in_.take_quantifier()) in_.fail("a quantifier has nothing to repeat");
    return {Expression::Kind::characters,
            in_.skip(U".") ? ~CharacterSet::of("\n\r\u2028\u2029") : in_.take_set()};
  }

  Expression group(int depth) {
    if (depth > Scanner::kMaxDepth) in_.fail("groups are nested too deeply");
    if (in_.skip(U"?") && !in_.skip(U":")) {
      const bool is_named = (in_.skip(U"<") || in_.skip(U"P<")) && !in_.at_one_of(U"=!");
      if (!is_named) in_.fail("lookaheads, lookbehinds and flags are not supported");
      while (in_.take() != '>') continue;
    }
    Expression inside = choice(depth);
    if (!in_.skip(U")")) in_.fail("a ) is missing");
    return inside;
  }

  Scanner in_;
  Budget& budget_;
};

// Makes an NFA by Thompson's construction, and a DFA from it by the subset construction.
class Determinizer {
 public:
  Determinizer(const Expression& regex, Match match, Budget& budget) : budget_(budget) {
    const Expression anything{.kind = Expression::Kind::repetition,
                              .parts = {{Expression::Kind::characters, CharacterSet::all()}},
                              .counts = {0, kUnbounded}};
    add_node({});  // kAccepted
    if (match == Match::anywhere) matched_ = add(anything, kAccepted);
    start_ = add(regex, matched_.value_or(kAccepted));
    if (match == Match::anywhere) start_ = add(anything, start_);
    visits_.resize(nodes_.size());
  }

  Automaton automaton() {
    // A state is a set of nodes, and whether nothing has been read yet.
    using Key = std::pair<std::vector<int>, bool>;
    const Key start{closure({start_}, true, false), true};
    return Automaton::explore(start, budget_, [&](const Key& key, auto add_edge) {
      const std::vector<char32_t> cuts = cuts_in(key.first);
      for (size_t cut = 1; cut < cuts.size(); ++cut) {
        std::vector<int> next = after(key.first, cuts[cut - 1]);
        if (next.empty()) continue;
        add_edge(cuts[cut - 1], cuts[cut] - 1, Key{closure(std::move(next), false, false), false});
      }
      const std::vector<int> at_end = closure(key.first, key.second, true);
      return !at_end.empty() && at_end[0] == kAccepted;
    });
  }

 private:
  static constexpr int kAccepted = 0;

  struct Node {
    Expression::Kind kind = Expression::Kind::choice;
    CharacterSet characters;
    std::vector<int> next;
  };

  int add_node(Node node) {
    budget_.spend(32 + std::ssize(node.characters.ranges()));
    nodes_.push_back(std::move(node));
    return static_cast<int>(nodes_.size()) - 1;
  }

  // Gives the node from which `expression` leads to `next`.
  int add(const Expression& expression, int next) {
    budget_.spend(1);
    if (expression.kind == Expression::Kind::sequence) {
      for (auto part = expression.parts.rbegin(); part != expression.parts.rend(); ++part) {
        next = add(*part, next);
      }
      return next;
    }
    if (expression.kind == Expression::Kind::repetition) {
      return add_repetition(expression.parts[0], expression.counts, next);
    }
    if (expression.kind != Expression::Kind::choice) {
      return add_node({expression.kind, expression.characters, {next}});
    }
    Node choice;
    for (const Expression& part : expression.parts) choice.next.push_back(add(part, next));
    return add_node(std::move(choice));
  }

  int add_repetition(const Expression& part, Counts counts, int next) {
    int entry = next;
    if (counts.max == kUnbounded) {
      entry = add_node({});
      const int body = add(part, entry);
      nodes_[entry].next = {body, next};
    } else {
      for (int count = counts.min; count < counts.max; ++count) {
        entry = add_node({.next = {add(part, entry), next}});
      }
    }
    for (int count = 0; count < counts.min; ++count) entry = add(part, entry);
    return entry;
  }

  // Gives the epsilon closure, sorted, without the nodes that only lead on to others.
  std::vector<int> closure(std::vector<int> pending, bool at_start, bool at_end) {
    ++visit_;
    std::vector<int> resting;
    while (!pending.empty()) {
      const int id = pending.back();
      pending.pop_back();
      budget_.spend(1);
      if (std::exchange(visits_[id], visit_) == visit_) continue;
      // After a match, nothing else matters.
      if (id == matched_) return {kAccepted, nodes_[id].next[0]};
      const Node& node = nodes_[id];
      if (id == kAccepted || node.kind == Expression::Kind::characters ||
          (node.kind == Expression::Kind::at_end && !at_end)) {
        resting.push_back(id);
      } else if (node.kind != Expression::Kind::at_start || at_start) {
        pending.insert(pending.end(), node.next.begin(), node.next.end());
      }
    }
    std::ranges::sort(resting);
    return resting;
  }

  // Gives the characters at which a range starts or ends. Between two of them, all characters lead
  // to the same nodes.
  std::vector<char32_t> cuts_in(const std::vector<int>& ids) {
    std::vector<char32_t> cuts;
    for (const int id : ids) {
      budget_.spend(std::ssize(nodes_[id].characters.ranges()));
      for (const CharacterRange& range : nodes_[id].characters.ranges()) {
        cuts.insert(cuts.end(), {range.first, range.last + 1});
      }
    }
    std::ranges::sort(cuts);
    cuts.erase(std::unique(cuts.begin(), cuts.end()), cuts.end());
    return cuts;
  }

  std::vector<int> after(const std::vector<int>& ids, char32_t character) {
    budget_.spend(std::ssize(ids));
    std::vector<int> next;
    for (const int id : ids) {
      if (nodes_[id].characters.contains(character)) next.push_back(nodes_[id].next[0]);
    }
    return next;
  }

  Budget& budget_;
  std::vector<Node> nodes_;
  int start_ = 0;
  std::optional<int> matched_;  // A search loops here once it has found the regex.
  std::vector<int> visits_;     // For each node, this is the last closure that met it.
  int visit_ = 0;
};

// Says whether each anchor stands where a whole match meets it anyway.
bool anchors_are_idle(const Expression& expression, bool is_first, bool is_last) {
  using Kind = Expression::Kind;
  if (expression.kind == Kind::at_start) return is_first;
  if (expression.kind == Kind::at_end) return is_last;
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

}  // namespace

// Rules count repetitions, which a DFA would unroll. Only an anchor in the middle needs the DFA.
Symbol add_regex(RuleSet& rules, AutomatonWriter& automata, std::string_view regex) {
  const Expression expression = RegexParser(regex, rules.budget()).parse();
  if (anchors_are_idle(expression, true, true)) return symbol_for(expression, rules);
  return automata.text(Determinizer(expression, Match::whole, rules.budget()).automaton());
}

Automaton regex_automaton(std::string_view regex, Match match, Budget& budget) {
  return Determinizer(RegexParser(regex, budget).parse(), match, budget).automaton();
}

Automaton texts_without(std::string_view part, Budget& budget) {
  Automaton all = Automaton::of_lengths({0, kUnbounded}, budget);
  if (part.empty()) return all;
  std::string regex;
  for (const char32_t character : to_characters(part)) {
    regex += fmt::format("\\u{{{:x}}}", static_cast<int>(character));
  }
  return all.subtract(regex_automaton(regex, Match::anywhere, budget), budget);
}

}  // namespace plait::grammar
