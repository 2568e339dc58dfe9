// Writes automata as right-linear rules, either over plain text or as JSON strings.
#pragma once
#include <map>
#include <string>
#include <tuple>
#include <vector>

#include "grammar/automaton.h"
#include "grammar/rule_set.h"

namespace plait::grammar {

class AutomatonWriter {
 public:
  explicit AutomatonWriter(RuleSet& rules);

  // Lengths are counted, not unrolled.
  Symbol text(const Automaton& automaton, int max_length = kUnbounded);
  // These two derive JSON strings, with their quotes.
  Symbol string(const Automaton& automaton, int max_length = kUnbounded);
  Symbol string_of_length(Counts lengths);

 private:
  void add_string_steps(std::vector<Sequence>& steps, const Sequence& before,
                        const CharacterSet& characters, const Symbol& next);

  RuleSet& rules_;
  Symbol non_ascii_escape_;  // The digits after its \u.
  Symbol counted_character_;
  Symbol rest_of_string_;
  Symbol any_string_;
  // Most states of an automaton treat escapes and non-ASCII characters alike, so they share a rule
  // for them. The key is the escape letters, whether non-ASCII is allowed, and the next state.
  std::map<std::tuple<std::string, bool, NodeId>, Symbol> rare_steps_;
};

}  // namespace plait::grammar
