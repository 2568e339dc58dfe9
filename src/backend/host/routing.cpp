#include "backend/host/routing.h"

#include <algorithm>

#include "base/math.h"

namespace plait::backend {
namespace {
using RoutingWeights = program::Experts::RoutingWeights;

// Finds the top k by insertion, best first, with each score in place of the routing weight.
void keep_best(std::span<const float> scores, std::span<Choice> best) {
  for (size_t expert = 0; expert < scores.size(); ++expert) {
    size_t place = std::min(expert, best.size());
    for (; place > 0 && scores[expert] > best[place - 1].routing_weight; --place) {
      if (place < best.size()) best[place] = best[place - 1];
    }
    if (place < best.size()) best[place] = {static_cast<int>(expert), scores[expert]};
  }
}

}  // namespace

void route(RoutingWeights weights, std::span<const float> scores, std::span<Choice> chosen) {
  keep_best(scores, chosen);
  const float max_score = chosen[0].routing_weight;
  std::ranges::sort(chosen, {}, &Choice::expert);
  if (weights == RoutingWeights::sigmoid) {
    for (Choice& choice : chosen)
      choice.routing_weight = 1 / (1 + math::exp(-choice.routing_weight));
    return;
  }
  float total = 0;
  if (weights == RoutingWeights::softmax_of_all) {
    for (const float score : scores) total += math::exp(score - max_score);
  } else {
    for (const Choice& choice : chosen) total += math::exp(choice.routing_weight - max_score);
  }
  for (Choice& choice : chosen)
    choice.routing_weight = math::exp(choice.routing_weight - max_score) / total;
}

}  // namespace plait::backend
