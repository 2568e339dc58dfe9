#include "grammar/speller.h"

#include <algorithm>
#include <span>

#include "base/types.h"

namespace plait::grammar {
namespace {

constexpr std::string_view kEscapedCharacters = "\"\\\b\f\n\r\t";
constexpr std::string_view kEscapeLetters = "\"\\bfnrt";
constexpr size_t kMinSharers = 3;
constexpr int kBranchesPerRun = 6;

const CharacterSet& unescaped() {
  static const CharacterSet set = ~(CharacterSet{{0, 0x1F}} | CharacterSet::of("\"\\"));
  return set;
}

const CharacterSet& non_ascii() {
  static const CharacterSet set = {{0x80, kLastCharacter}};
  return set;
}

const CharacterSet& after_strings() {
  static const CharacterSet set = CharacterSet::of(" \n,:]}");
  return set;
}

// All characters, in groups that each begin a modest share of a vocabulary's tokens.
const std::vector<CharacterSet>& character_groups() {
  static const std::vector<CharacterSet> all = [] {
    std::vector<CharacterSet> groups;
    for (char32_t letter = 'a'; letter <= 'z'; ++letter) groups.push_back({{letter, letter}});
    groups.insert(groups.end(), {{{'A', 'H'}},
                                 {{'I', 'P'}},
                                 {{'Q', 'Z'}},
                                 {{'0', '9'}},
                                 CharacterSet::of(" "),
                                 CharacterSet::of("_-"),
                                 ~unescaped(),
                                 non_ascii()});
    CharacterSet listed;
    for (const CharacterSet& group : groups) listed = listed | group;
    groups.push_back(~listed);
    return groups;
  }();
  return all;
}

CharacterSet run_of_groups(int first, int end) {
  std::vector<CharacterRange> ranges;
  for (int group = first; group < end; ++group) {
    const std::vector<CharacterRange>& members = character_groups()[group].ranges();
    ranges.insert(ranges.end(), members.begin(), members.end());
  }
  return CharacterSet(std::move(ranges));
}

// The fewest runs of groups, from a fixed tree of them, that cover the whole groups of a set.
std::vector<std::pair<int, int>> runs_within(const CharacterSet& characters, int first, int end) {
  const auto groups = std::span(character_groups()).subspan(first, end - first);
  if (std::ranges::all_of(groups, [&](const auto& group) { return characters.contains(group); })) {
    return {{first, end}};
  }
  std::vector<std::pair<int, int>> runs;
  const int stride = ceil_div(end - first, kBranchesPerRun);
  for (int start = first; groups.size() > 1 && start < end; start += stride) {
    for (const auto& run : runs_within(characters, start, std::min(start + stride, end)))
      runs.push_back(run);
  }
  return runs;
}

bool is_wide(const CharacterSet& characters) {
  const auto whole = [&](const CharacterSet& group) { return characters.contains(group); };
  return std::ranges::count_if(character_groups(), whole) > std::ssize(character_groups()) / 2;
}

std::map<int, CharacterSet> by_target(const Automaton::State& state) {
  std::map<int, std::vector<CharacterRange>> ranges;
  for (const Automaton::Edge& edge : state.edges)
    ranges[edge.target].push_back({edge.first, edge.last});
  std::map<int, CharacterSet> sets;
  for (auto& [target, members] : ranges) sets.emplace(target, std::move(members));
  return sets;
}

}  // namespace

Speller::Speller(RuleSet& rules) : rules_(rules), rest_of_string_(rules.reserve()) {
  const auto any_of = [](std::string_view characters) {
    return one_of(CharacterSet::of(characters));
  };
  const Symbol hex = any_of("0123456789abcdefABCDEF");
  const Symbol d = any_of("dD");
  non_ascii_escape_ = rules.add({
      {literal("00"), any_of("89abcdefABCDEF"), hex},
      {literal("0"), any_of("123456789abcdefABCDEF"), hex, hex},
      {any_of("123456789abcefABCEF"), hex, hex, hex},
      {d, any_of("01234567"), hex, hex},
      {d, any_of("89abAB"), hex, hex, literal("\\u"), d, any_of("cdefCDEF"), hex, hex},
  });
  std::vector<Sequence> steps = {{literal("\"")},
                                 {literal("\\/"), rest_of_string_},
                                 {literal("\\u00"), any_of("01234567"), hex, rest_of_string_}};
  add_steps(steps, CharacterSet::all(), {rest_of_string_}, Style::string);
  rules.define(rest_of_string_, std::move(steps), after_strings());
  any_string_ = rules.add({{literal("\""), rest_of_string_}}, after_strings());
}

Symbol Speller::text(const Automaton& automaton) {
  std::vector<Sequence> starts;
  for (const Symbol& rule : spell(automaton, Style::text)) starts.push_back({rule});
  return rules_.add(std::move(starts));
}

Symbol Speller::string(const Automaton& automaton) {
  std::vector<Sequence> starts;
  for (const Symbol& rule : spell(automaton, Style::string))
    starts.push_back({literal("\""), rule});
  return rules_.add(std::move(starts), after_strings());
}

Symbol Speller::string_of_length(int least, int most) {
  if (least == 0 && most == kUnbounded) return any_string_;
  if (least > most) return rules_.reserve();
  if (least == 1 && most == kUnbounded) {
    return string(Automaton::of_lengths(least, most, rules_.budget()));
  }
  const Symbol body{.kind = Symbol::Kind::string_characters, .least = least, .most = most};
  return rules_.add({{literal("\""), body, literal("\"")}}, after_strings());
}

// Gives the rules of the first state.
std::vector<Symbol> Speller::spell(const Automaton& automaton, Style style) {
  if (automaton.empty()) return {};
  std::vector<State> states;
  for (const Automaton::State& state : automaton.states()) {
    rules_.budget().spend(32 + 4 * std::ssize(state.edges));
    std::map<int, CharacterSet> edges = by_target(state);
    const auto loop = edges.find(static_cast<int>(states.size()));
    const bool takes_any_rest = style == Style::string && state.accepts && loop != edges.end() &&
                                loop->second.contains(CharacterSet::all());
    states.push_back({{takes_any_rest ? rest_of_string_ : rules_.reserve()}, std::move(edges)});
  }

  const CharacterSet followed_by = style == Style::string ? after_strings() : CharacterSet();
  for (const SharedRule& shared : share_wide_edges(states)) {
    std::vector<Sequence> steps;
    add_steps(steps, shared.characters, states[shared.target].rules, style);
    rules_.define(shared.rule, std::move(steps), followed_by);
  }
  for (size_t id = 0; id < states.size(); ++id) {
    if (states[id].rules[0].rule == rest_of_string_.rule) continue;
    std::vector<Sequence> steps;
    if (automaton.states()[id].accepts)
      steps.push_back({literal(style == Style::string ? "\"" : "")});
    for (const auto& [target, characters] : states[id].own_edges) {
      add_steps(steps, characters, states[target].rules, style);
    }
    rules_.define(states[id].rules[0], std::move(steps), followed_by);
  }
  return states[0].rules;
}

// The mask of a rule that can read almost any character takes a walk through the whole vocabulary.
// Where many such states lead to one, as do the letters of the keys that an extra key must not be,
// they share the rules for that, whose masks are made once. Gives those that are new.
std::vector<Speller::SharedRule> Speller::share_wide_edges(std::vector<State>& states) {
  std::map<int, std::vector<State*>> sources;  // By target.
  for (State& state : states) {
    for (const auto& [target, characters] : state.own_edges) {
      if (&states[target] != &state && is_wide(characters)) sources[target].push_back(&state);
    }
  }
  std::vector<SharedRule> made;
  for (const auto& [target, sharers] : sources) {
    const RuleId next = states[target].rules[0].rule;
    if (sharers.size() < kMinSharers && next != rest_of_string_.rule) continue;
    for (State* state : sharers) {
      CharacterSet& own = state->own_edges[target];
      for (const auto& [first, end] :
           runs_within(own, 0, static_cast<int>(character_groups().size()))) {
        const CharacterSet characters = run_of_groups(first, end);
        const auto [entry, is_new] = shared_rules_.try_emplace({next, first, end});
        if (is_new) made.push_back({entry->second = rules_.reserve(), characters, target});
        state->rules.push_back(entry->second);
        own = own & ~characters;
      }
    }
  }
  return made;
}

void Speller::add_steps(std::vector<Sequence>& steps, const CharacterSet& characters,
                        const std::vector<Symbol>& next, Style style) const {
  std::vector<Sequence> spellings = {
      {one_of(style == Style::text ? characters : characters & unescaped())}};
  if (style == Style::string) {
    std::string letters;
    for (size_t index = 0; index < kEscapeLetters.size(); ++index) {
      if (characters.contains(static_cast<char32_t>(kEscapedCharacters[index])))
        letters += kEscapeLetters[index];
    }
    if (!letters.empty()) spellings.push_back({literal("\\"), one_of(CharacterSet::of(letters))});
    if (characters.contains(non_ascii())) spellings.push_back({literal("\\u"), non_ascii_escape_});
  }
  for (const Sequence& spelling : spellings) {
    for (const Symbol& rule : next) steps.emplace_back(spelling).push_back(rule);
  }
}

}  // namespace plait::grammar
