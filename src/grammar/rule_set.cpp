#include "grammar/rule_set.h"

#include <algorithm>

#include "base/units.h"

namespace plait::grammar {
namespace {

constexpr int kMaxRules = 20'000;
constexpr int kMaxPlaces = 200'000;
constexpr int kMaxUnrolled = 128;  // XGrammar's own limit, for classes.
constexpr int kMaxCopiedPlaces = 256;
// For each rule in a sequence, XGrammar keeps a copy of all that follows it there.
constexpr int kMaxSequenceLength = 128;

std::int64_t places_of(const std::vector<Sequence>& alternatives) {
  std::int64_t places = std::ssize(alternatives);
  for (const Sequence& sequence : alternatives) {
    for (const Symbol& symbol : sequence) {
      const int copies = symbol.most == kUnbounded ? symbol.least + 1 : symbol.most;
      places += (symbol.kind == Symbol::Kind::rule ? 1 : std::ssize(symbol.text)) +
                std::ssize(symbol.ranges) * std::min(copies, 2 * kMaxUnrolled);
    }
  }
  return places;
}

bool is_reference(const Symbol& symbol) { return symbol.kind == Symbol::Kind::rule; }

bool is_leaf(const Rule& rule) {
  return std::ranges::all_of(rule.alternatives, [](const Sequence& sequence) {
    return std::ranges::none_of(sequence, is_reference);
  });
}

}  // namespace

Symbol literal(std::string text) { return {.kind = Symbol::Kind::text, .text = std::move(text)}; }

Symbol one_of(const CharacterSet& characters) {
  return {.kind = Symbol::Kind::characters, .ranges = characters.ranges()};
}

void RuleSet::grow(std::int64_t size) {
  if ((size_ += size) <= kMaxPlaces && rules_.size() <= kMaxRules) return;
  fail("It makes a grammar of over {} rules or {} symbols. Simplify it.", format_count(kMaxRules),
       format_count(kMaxPlaces));
}

Symbol RuleSet::reserve() {
  rules_.emplace_back();
  grow(0);
  return {.kind = Symbol::Kind::rule, .rule = static_cast<RuleId>(rules_.size()) - 1};
}

void RuleSet::define(const Symbol& rule, std::vector<Sequence> alternatives,
                     const CharacterSet& followed_by) {
  for (Sequence& sequence : alternatives) {
    std::erase_if(sequence, [](const Symbol& symbol) {
      return symbol.most == 0 || (symbol.kind == Symbol::Kind::text && symbol.text.empty());
    });
  }
  std::erase_if(alternatives, [](const Sequence& sequence) {
    return std::ranges::any_of(sequence, [](const Symbol& symbol) {
      return symbol.kind == Symbol::Kind::characters && symbol.ranges.empty();
    });
  });
  for (Sequence& sequence : alternatives) {
    while (sequence.size() > kMaxSequenceLength) {
      const auto cut = sequence.end() - kMaxSequenceLength;
      *cut = add({Sequence(cut, sequence.end())});
      sequence.erase(cut + 1, sequence.end());
    }
  }
  grow(places_of(alternatives));
  rules_[rule.rule] = {std::move(alternatives), followed_by.ranges()};
}

Symbol RuleSet::add(std::vector<Sequence> alternatives, const CharacterSet& followed_by) {
  Symbol rule = reserve();
  define(rule, std::move(alternatives), followed_by);
  return rule;
}

Symbol RuleSet::repeated(Symbol symbol, int least, int most) {
  if (!symbol.ranges.empty() && symbol.least == 1 && symbol.most == 1) {
    symbol.least = least;
    symbol.most = most;
    return symbol;
  }
  if (!is_reference(symbol)) symbol = add({{symbol}});
  Symbol rest = most == kUnbounded ? reserve() : up_to(symbol, most - least);
  if (most == kUnbounded) {
    define(rest, {{}, {symbol, rest}});
    loops_.push_back(rest.rule);
  }
  return least == 0 ? rest : add({{times(symbol, least), rest}});
}

Symbol RuleSet::times(const Symbol& symbol, int count) {
  if (count == 1) return symbol;
  if (count <= kMaxUnrolled) return add({Sequence(count, symbol)});
  const Symbol half = times(symbol, count / 2);
  return add({{half, half, count % 2 == 1 ? symbol : literal("")}});
}

// A large count is taken in blocks, so that the rules grow with its logarithm. Each count can be
// parsed in one way only.
Symbol RuleSet::up_to(const Symbol& symbol, int count) {
  if (count <= kMaxUnrolled) {
    Symbol rest = literal("");
    while (count-- > 0) rest = add({{}, {symbol, rest}});
    return rest;
  }
  Symbol block = symbol;       // Exactly 2^bit times.
  Symbol below = literal("");  // Fewer times than that.
  Symbol rest = literal("");   // At most as many as the lower bits of `count` say.
  for (; count > 0; count /= 2) {
    if (count % 2 == 1) rest = add({{below}, {block, rest}});
    below = add({{below}, {block, below}});
    block = add({{block, block}});
  }
  return rest;
}

// A token that outlasts its rule must be tried at each step. So a loop takes in the alternatives of
// what it repeats, which may be single characters.
void RuleSet::open_up(RuleId loop) {
  std::vector<Sequence> opened;
  for (const Sequence& sequence : rules_[loop].alternatives) {
    if (sequence.size() < 2 || !is_reference(sequence[0]) ||
        places_of(rules_[sequence[0].rule].alternatives) > kMaxCopiedPlaces) {
      opened.push_back(sequence);
      continue;
    }
    for (Sequence start : rules_[sequence[0].rule].alternatives) {
      start.insert(start.end(), sequence.begin() + 1, sequence.end());
      if (start.size() > 1) opened.push_back(std::move(start));
    }
  }
  if (places_of(opened) > kMaxCopiedPlaces) return;
  grow(places_of(opened));
  rules_[loop].alternatives = std::move(opened);
}

void RuleSet::prune() {
  struct Alternative {
    RuleId rule;
    std::int64_t unproven;  // References to rules that are not yet known to derive text.
  };
  std::vector<Alternative> alternatives;
  std::vector<std::vector<size_t>> users(rules_.size());
  std::vector<RuleId> found;
  for (RuleId id = 0; id < std::ssize(rules_); ++id) {
    for (const Sequence& sequence : rules_[id].alternatives) {
      for (const Symbol& symbol : sequence) {
        if (is_reference(symbol)) users[symbol.rule].push_back(alternatives.size());
      }
      alternatives.push_back({id, std::ranges::count_if(sequence, is_reference)});
      if (alternatives.back().unproven == 0) found.push_back(id);
    }
  }
  std::vector<bool> is_proven(rules_.size());
  while (!found.empty()) {
    const RuleId id = found.back();
    found.pop_back();
    if (is_proven[id]) continue;
    is_proven[id] = true;
    for (const size_t user : users[id]) {
      if (--alternatives[user].unproven == 0) found.push_back(alternatives[user].rule);
    }
  }
  auto alternative = alternatives.begin();
  for (Rule& rule : rules_) {
    std::vector<Sequence> kept;
    for (Sequence& sequence : rule.alternatives) {
      if (alternative++->unproven == 0) kept.push_back(std::move(sequence));
    }
    rule.alternatives = std::move(kept);
  }
}

std::vector<Rule> RuleSet::take() {
  for (const RuleId loop : loops_) {
    open_up(loop);
    open_up(loop);  // A group, and the rules in it.
  }
  // XGrammar copies a rule that refers to no other to wherever an alternative starts with it.
  std::vector<std::int64_t> copied_places;
  for (const Rule& rule : rules_) {
    copied_places.push_back(is_leaf(rule) ? places_of(rule.alternatives) : 0);
  }
  for (Rule& rule : rules_) {
    for (const Sequence& sequence : rule.alternatives) {
      if (sequence.empty() || !is_reference(sequence[0])) continue;
      const std::int64_t copies = std::ssize(rules_[sequence[0].rule].alternatives);
      const std::int64_t places = copied_places[sequence[0].rule];
      if (places > 0) grow(places + copies * (places_of({sequence}) - 2));
    }
  }
  for (Rule& rule : rules_) {
    if (rule.alternatives.empty()) rule.alternatives.emplace_back();  // Nothing refers to it.
  }
  return std::move(rules_);
}

}  // namespace plait::grammar
