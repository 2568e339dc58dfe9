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

struct Router {
  const program::Experts& op;
  const float* selection_bias = nullptr;  // These are the op's vectors, or null.
  const float* expert_scales = nullptr;

  // Fills `chosen` with the experts that rank highest, in ascending order of their indices. In a
  // tie the lower index wins. The experts are distinct even if the scores are not numbers.
  void route(std::span<const float> scores, std::span<Choice> chosen) const;
};

}  // namespace plait::backend
