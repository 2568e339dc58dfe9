// Bounds the time that one constraint's translation can take.
#pragma once
#include <cstdint>

#include "base/error.h"

namespace plait::grammar {

// It counts work, not time, so that a constraint is accepted or refused alike on every machine. A
// unit is about one edge of an automaton.
class Budget {
 public:
  void spend(std::int64_t units) {
    if ((left_ -= units) < 0) fail("It is too complex to compile. Simplify it.");
  }

 private:
  std::int64_t left_ = 4'000'000;
};

}  // namespace plait::grammar
