#include "backend/host/routing.h"

#include <algorithm>

#include "base/math.h"

namespace plait::backend {
namespace {
using RoutingWeights = program::Experts::RoutingWeights;

// Best first, with each score in place of the share.
void keep_best(std::span<const float> scores, std::span<Choice> best) {
  for (size_t expert = 0; expert < scores.size(); ++expert) {
    size_t place = std::min(expert, best.size());
    for (; place > 0 && scores[expert] > best[place - 1].share; --place) {
      if (place < best.size()) best[place] = best[place - 1];
    }
    if (place < best.size()) best[place] = {static_cast<int>(expert), scores[expert]};
  }
}

}  // namespace

void route(RoutingWeights shares, std::span<const float> scores, std::span<Choice> chosen) {
  keep_best(scores, chosen);
  const float most = chosen[0].share;
  std::ranges::sort(chosen, {}, &Choice::expert);
  if (shares == RoutingWeights::sigmoid) {
    for (Choice& choice : chosen) choice.share = 1 / (1 + math::exp(-choice.share));
    return;
  }
  float total = 0;
  if (shares == RoutingWeights::softmax_of_all) {
    for (const float score : scores) total += math::exp(score - most);
  } else {
    for (const Choice& choice : chosen) total += math::exp(choice.share - most);
  }
  for (Choice& choice : chosen) choice.share = math::exp(choice.share - most) / total;
}

}  // namespace plait::backend
