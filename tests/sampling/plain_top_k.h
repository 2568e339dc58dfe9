// Executor::top_k() for one row, by sorting it, with all the error that a device is allowed.
#pragma once
#include <algorithm>
#include <cmath>
#include <random>
#include <vector>

#include "backend/backend.h"
#include "sampling/noise.h"

namespace plait::test {

// The list points into `candidates`.
inline backend::TopK plain_top_k(std::span<const float> logits, const backend::TopKRequest& asked,
                                 std::vector<backend::Candidate>& candidates,
                                 std::mt19937& random) {
  const auto roughly = [&](double x) {
    const double error = std::uniform_real_distribution(-0.9, 0.9)(random);
    return static_cast<float>(std::isinf(x) ? x : x + error * (1e-3 + 1e-6 * std::abs(x)));
  };
  logits = logits.first(asked.ids);
  candidates.clear();
  if (std::ranges::any_of(logits, [](float x) { return std::isnan(x); })) return {{}, 0, NAN};

  const float asked_logit = logits[asked.token];
  std::vector<float> masked(logits.begin(), logits.end());
  for (TokenId id = 0; id < asked.ids && !asked.allowed.empty(); ++id) {
    if ((asked.allowed[id / 32] >> id % 32 & 1) == 0) masked[id] = -INFINITY;
  }
  logits = masked;
  const double top = double{std::ranges::max(logits)} * asked.scale;
  double weight = 0;
  std::vector<std::pair<float, TokenId>> scores;
  for (TokenId id = 0; id < asked.ids; ++id) {
    const double scaled = double{logits[id]} * asked.scale;
    weight += std::exp(scaled - top);
    scores.emplace_back(
        roughly(scaled + (asked.noise_key ? sampling::Noise(*asked.noise_key).at(id) : 0)), id);
  }
  const int count = std::min(asked.count, asked.ids);
  scores.emplace_back(-INFINITY, -1);
  std::ranges::nth_element(scores, scores.begin() + count, std::greater());
  for (const auto& [score, id] : std::span(scores).first(count)) {
    if (id >= 0) candidates.push_back({id, logits[id]});
  }
  return {candidates, scores[count].first, roughly(top + std::log(weight)), asked_logit};
}

}  // namespace plait::test
