// The ways to write the JSON numbers that meet a schema.
#pragma once
#include <string>
#include <vector>

#include "grammar/automaton.h"

namespace plait::grammar {

struct NumberLimit {
  std::string decimal;  // It is written like "-0.25", with no exponent.
  bool is_exclusive = false;

  auto operator<=>(const NumberLimit&) const = default;
};

// It stands for `digits` divided by 10 to the power of `decimals`.
struct Divisor {
  int digits;
  int decimals;

  auto operator<=>(const Divisor&) const = default;
};

struct NumberKind {
  bool is_whole = false;
  bool is_fractional = false;
  std::vector<NumberLimit> lower_limits;
  std::vector<NumberLimit> upper_limits;
  std::vector<Divisor> divisors;

  auto operator<=>(const NumberKind&) const = default;
};

// Digits are limited, so that a number always ends, and is finite as a double.
Automaton number_automaton(const NumberKind& kind, Budget& budget);

}  // namespace plait::grammar
