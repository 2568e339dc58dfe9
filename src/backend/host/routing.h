// MoE routing: which experts a token goes to, and their routing weights. The order of every
// operation here defines the bits.
#pragma once
#include <span>

#include "program/ops.h"

namespace plait::backend {

struct Choice {
  int expert;
  float routing_weight;
};

// Fills `chosen` with the experts that score highest, in ascending order of their indices. Of equal
// scores the lower index wins. The experts are distinct even if the scores are not numbers.
void route(program::Experts::RoutingWeights weights, std::span<const float> scores,
           std::span<Choice> chosen);

}  // namespace plait::backend
