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
    lookbehind,  // These two must have no lookaround and no at_end inside.
    negative_lookbehind,
  };

  Kind kind;
  CharacterSet characters;
  std::vector<Expression> parts;
  Counts counts{};

  bool looks_ahead() const { return kind == Kind::lookahead || kind == Kind::negative_lookahead; }
  bool looks_behind() const {
    return kind == Kind::lookbehind || kind == Kind::negative_lookbehind;
  }
};

// Where in a text the regex must be found.
enum class Match { whole, anywhere, at_start };

Automaton determinize(const Expression& regex, Match match, Budget& budget);

}  // namespace plait::grammar
