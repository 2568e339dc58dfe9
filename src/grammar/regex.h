// Regular expressions, in the syntax of JavaScript and JSON Schema.
#pragma once
#include <string>
#include <string_view>

#include "grammar/automaton.h"
#include "grammar/automaton_writer.h"
#include "grammar/determinizer.h"

namespace plait::grammar {

// Accepts the texts that the regex matches. Throws an Error for what no automaton can do, such as
// back references.
Automaton regex_automaton(std::string_view regex, Match match, Budget& budget);

// The regex is found in each of the texts that has one of the lengths.
struct CountedRegex {
  Automaton texts;
  Counts lengths;
};

// Takes the counts out of ^x{1,1000}$ and ^(?=x{1,1000}$), which a DFA would unroll.
CountedRegex counted_regex(std::string_view regex, Budget& budget);

std::string regex_for(std::string_view text);  // It matches that text.

// Gives a rule for the texts that the regex matches whole. It throws as regex_automaton() does.
Symbol add_regex(RuleSet& rules, AutomatonWriter& automata, std::string_view regex);

// Accepts the texts that do not contain `part`, or all texts if it is empty.
Automaton texts_without(std::string_view part, Budget& budget);

}  // namespace plait::grammar
