// Regular expressions, in the syntax of JavaScript and JSON Schema.
#pragma once
#include <string_view>

#include "grammar/automaton.h"
#include "grammar/automaton_writer.h"

namespace plait::grammar {

enum class Match { whole, anywhere };

// Accepts the texts that the regex matches. Throws an Error for what no automaton can do, such as
// back references.
Automaton regex_automaton(std::string_view regex, Match match, Budget& budget);

// Gives a rule for the texts that the regex matches whole. It throws as regex_automaton() does.
Symbol add_regex(RuleSet& rules, AutomatonWriter& automata, std::string_view regex);

// Accepts the texts that do not contain `part`, or all texts if it is empty.
Automaton texts_without(std::string_view part, Budget& budget);

}  // namespace plait::grammar
