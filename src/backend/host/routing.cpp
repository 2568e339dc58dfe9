#include "backend/host/routing.h"

#include <algorithm>
#include <array>
#include <limits>
#include <vector>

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

float sigmoid_of(float score) { return 1 / (1 + math::exp(-score)); }

float sum_of_exp(std::span<const float> scores, float max_score) {
  float total = 0;
  for (const float score : scores) total += math::exp(score - max_score);
  return total;
}

std::vector<float> probabilities_of(std::span<const float> scores, bool uses_sigmoid) {
  std::vector<float> probs(scores.size());
  if (uses_sigmoid) {
    std::ranges::transform(scores, probs.begin(), sigmoid_of);
    return probs;
  }
  const float max_score = std::ranges::max(scores);
  const float total = sum_of_exp(scores, max_score);
  std::ranges::transform(scores, probs.begin(),
                         [&](float score) { return math::exp(score - max_score) / total; });
  return probs;
}

void keep_best_groups(const program::Experts::Groups& groups, std::span<float> ranks) {
  const size_t size = ranks.size() / groups.count;
  std::vector<float> sums(groups.count);
  for (int group = 0; group < groups.count; ++group) {
    std::array<Choice, 2> best{};
    keep_best(ranks.subspan(group * size, size), std::span(best).first(groups.best_experts));
    sums[group] = best[0].routing_weight + best[1].routing_weight;
  }
  std::vector<Choice> order(groups.count);
  keep_best(sums, order);
  for (const Choice& left_out : std::span(order).subspan(groups.chosen)) {
    std::ranges::fill(ranks.subspan(left_out.expert * size, size),
                      -std::numeric_limits<float>::infinity());
  }
}

// Replaces the scores of the chosen experts with their routing weights.
void weigh(const program::Experts::Rule& rule, std::span<const float> scores,
           std::span<Choice> chosen) {
  const bool weighs_all = rule.routing_weights == RoutingWeights::softmax_of_all;
  const float max_score =
      weighs_all ? std::ranges::max(scores)
                 : std::ranges::max(chosen, {}, &Choice::routing_weight).routing_weight;
  float total = 0;
  for (Choice& choice : chosen) {
    float& weight = choice.routing_weight;
    weight = rule.uses_sigmoid() ? sigmoid_of(weight) : math::exp(weight - max_score);
    total += weight;
  }
  if (rule.routing_weights == RoutingWeights::sigmoid) return;
  if (weighs_all) total = sum_of_exp(scores, max_score);
  if (rule.uses_sigmoid()) total += rule.epsilon;
  for (Choice& choice : chosen) choice.routing_weight /= total;
}

}  // namespace

void Router::route(std::span<const float> scores, std::span<Choice> chosen) const {
  if (op.ranks_probabilities()) {
    std::vector<float> ranks = probabilities_of(scores, op.rule.uses_sigmoid());
    for (size_t at = 0; selection_bias != nullptr && at < ranks.size(); ++at) {
      ranks[at] += selection_bias[at];
    }
    if (op.rule.groups.count > 1) keep_best_groups(op.rule.groups, ranks);
    keep_best(ranks, chosen);
    for (Choice& choice : chosen) choice.routing_weight = scores[choice.expert];
  } else {
    keep_best(scores, chosen);
  }
  std::ranges::sort(chosen, {}, &Choice::expert);
  weigh(op.rule, scores, chosen);
  for (Choice& choice : chosen) {
    choice.routing_weight *= op.rule.scale;
    if (expert_scales != nullptr) choice.routing_weight *= expert_scales[choice.expert];
  }
}

}  // namespace plait::backend
