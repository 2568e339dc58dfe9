#include "grammar/automaton_writer.h"

namespace plait::grammar {
namespace {

constexpr std::string_view kEscapedCharacters = "\"\\\b\f\n\r\t";
constexpr std::string_view kEscapeLetters = "\"\\bfnrt";

const CharacterSet& unescaped() {
  static const CharacterSet set = ~(CharacterSet{{0, 0x1F}} | CharacterSet::of("\"\\"));
  return set;
}

const CharacterSet& unescaped_ascii() {
  static const CharacterSet set = unescaped() & CharacterSet{{0, 0x7F}};
  return set;
}

const CharacterSet& non_ascii() {
  static const CharacterSet set = {{0x80, kLastCharacter}};
  return set;
}

Symbol any_of(std::string_view characters) { return one_of(CharacterSet::of(characters)); }

std::map<int, CharacterSet> by_target(const Automaton::State& state) {
  std::map<int, std::vector<CharacterRange>> ranges;
  for (const Automaton::Edge& edge : state.edges) {
    ranges[edge.target].push_back({edge.first, edge.last});
  }
  std::map<int, CharacterSet> sets;
  for (auto& [target, members] : ranges) sets.emplace(target, std::move(members));
  return sets;
}

// Under a maximum length, a character may be taken only if the shortest way to finish still fits.
Sequence counting(int max_length, int distance) {
  if (max_length == kUnbounded) return {};
  return {{.kind = Symbol::Kind::count, .max_count = max_length - distance}};
}

}  // namespace

AutomatonWriter::AutomatonWriter(RuleSet& rules) : rules_(rules), rest_of_string_(rules.reserve()) {
  const Symbol hex = any_of("0123456789abcdefABCDEF");
  const Symbol d = any_of("dD");
  non_ascii_escape_ = rules.add({
      {literal("00"), any_of("89abcdefABCDEF"), hex},
      {literal("0"), any_of("123456789abcdefABCDEF"), hex, hex},
      {any_of("123456789abcefABCEF"), hex, hex, hex},
      {d, any_of("01234567"), hex, hex},
      {d, any_of("89abAB"), hex, hex, literal("\\u"), d, any_of("cdefCDEF"), hex, hex},
  });
  counted_character_ = rules.add({{one_of(unescaped())},
                                  {literal("\\"), any_of("\"/\\bfnrt")},
                                  {literal("\\u"), any_of("0123456789abcABC"), hex, hex, hex}});
  std::vector<Sequence> steps = {{literal("\"")},
                                 {literal("\\/"), rest_of_string_},
                                 {literal("\\u00"), any_of("01234567"), hex, rest_of_string_}};
  add_string_steps(steps, {}, CharacterSet::all(), rest_of_string_);
  rules.define(rest_of_string_, steps);
  any_string_ = rules.add({{literal("\""), rest_of_string_}});
}

Symbol AutomatonWriter::text(const Automaton& automaton, int max_length) {
  const std::vector<int> distances = automaton.distances_to_accept();
  if (automaton.empty() || distances[0] > max_length) return rules_.reserve();
  std::vector<Symbol> states(automaton.states().size());
  for (Symbol& state : states) state = rules_.reserve();
  for (size_t id = 0; id < states.size(); ++id) {
    const Automaton::State& state = automaton.states()[id];
    rules_.budget().spend(8 + 2 * std::ssize(state.edges));
    std::vector<Sequence> steps(state.accepts ? 1 : 0);
    for (const auto& [target, characters] : by_target(state)) {
      Sequence& step = steps.emplace_back(counting(max_length, distances[target]));
      step.insert(step.end(), {one_of(characters), states[target]});
    }
    rules_.define(states[id], steps);
  }
  return states[0];
}

Symbol AutomatonWriter::string(const Automaton& automaton, int max_length) {
  const std::vector<int> distances = automaton.distances_to_accept();
  if (automaton.empty() || distances[0] > max_length) return rules_.reserve();
  const bool is_counted = max_length != kUnbounded;
  std::vector<Symbol> states;
  for (const Automaton::State& state : automaton.states()) {
    rules_.budget().spend(8 + 2 * std::ssize(state.edges));
    const bool takes_any_rest =
        !is_counted && automaton.takes_anything_from(static_cast<int>(states.size()));
    states.push_back(takes_any_rest ? rest_of_string_ : rules_.reserve());
  }
  for (size_t id = 0; id < states.size(); ++id) {
    if (states[id].rule == rest_of_string_.rule) continue;
    std::vector<Sequence> steps;
    if (automaton.states()[id].accepts) steps.push_back({literal("\"")});
    for (const auto& [target, characters] : by_target(automaton.states()[id])) {
      add_string_steps(steps, counting(max_length, distances[target]), characters, states[target]);
    }
    rules_.define(states[id], steps);
  }
  return rules_.add({{literal("\""), states[0]}});
}

Symbol AutomatonWriter::string_of_length(Counts lengths) {
  if (lengths == Counts{0, kUnbounded}) return any_string_;
  if (lengths.min > lengths.max) return rules_.reserve();
  if (lengths == Counts{1, kUnbounded}) {
    return string(Automaton::of_lengths(lengths, rules_.budget()));
  }
  return rules_.add({{literal("\""), rules_.repeated(counted_character_, lengths), literal("\"")}});
}

void AutomatonWriter::add_string_steps(std::vector<Sequence>& steps, const Sequence& before,
                                       const CharacterSet& characters, const Symbol& next) {
  const bool takes_non_ascii = characters.contains(non_ascii());
  Sequence& plain = steps.emplace_back(before);
  plain.push_back(one_of(characters & (takes_non_ascii ? unescaped_ascii() : unescaped())));
  plain.push_back(next);

  std::string letters;
  for (size_t index = 0; index < kEscapeLetters.size(); ++index) {
    if (characters.contains(static_cast<char32_t>(kEscapedCharacters[index]))) {
      letters += kEscapeLetters[index];
    }
  }
  if (letters.empty() && !takes_non_ascii) return;
  const auto [entry, is_new] = rare_steps_.try_emplace({letters, takes_non_ascii, next.rule});
  if (is_new) {
    std::vector<Sequence> rare = {{literal("\\"), any_of(letters), next}};
    if (takes_non_ascii) {
      rare.push_back({one_of(non_ascii()), next});
      rare.push_back({literal("\\u"), non_ascii_escape_, next});
    }
    entry->second = rules_.add(rare);
  }
  steps.emplace_back(before).push_back(entry->second);
}

}  // namespace plait::grammar
