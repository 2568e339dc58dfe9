// Which experts a token goes to, and their shares. The order of every operation here is binding.
#pragma once
#include <span>

#include "program/ops.h"

namespace plait::backend {

struct Choice {
  int expert;
  float share;
};

// Fills `chosen` with the experts that score highest, in ascending order of their indices. Of equal
// scores the lower index wins. The experts are distinct even if the scores are not numbers.
void route(program::Experts::RoutingWeights shares, std::span<const float> scores,
           std::span<Choice> chosen);

}  // namespace plait::backend
