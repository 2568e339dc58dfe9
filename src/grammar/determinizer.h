// Turns a parsed regex into a DFA.
#pragma once
#include <vector>

#include "grammar/automaton.h"

namespace plait::grammar {

struct Expression {
  enum class Kind {
    characters,
    at_start,
    at_end,
    sequence,
    choice,
    repetition,
    lookahead,
    negative_lookahead,
  };

  Kind kind;
  CharacterSet characters;
  std::vector<Expression> parts;
  Counts counts{};
};

// Where in a text the regex must be found.
enum class Match { whole, anywhere, at_start };

Automaton determinize(const Expression& regex, Match match, Budget& budget);

}  // namespace plait::grammar
