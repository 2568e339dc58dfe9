// Locally typical sampling (Meister et al., 2022) keeps the tokens whose surprisal is nearest to
// the entropy. Epsilon and eta sampling (Hewitt et al., 2022) drop those below a probability.
//
// The usual code sorts the vocabulary. But a token's surprisal less the entropy is just the mean
// logit less its own, so the typical set is an interval of logits around the mean. Bisection finds
// its width with vectorized sums, which need no memory and give the same bits on every CPU.
#include "sampling/truncation.h"

#include <algorithm>

#include "base/math.h"

namespace plait::sampling {
namespace {

// Returns the smallest value in (low, high] for which `holds`, which must hold for `high` and for
// all that lie above one for which it holds.
template <class Predicate>
std::int64_t first_that(std::int64_t low, std::int64_t high, Predicate holds) {
  while (high - low > 1) {
    const std::int64_t middle = low + (high - low) / 2;
    (holds(middle) ? high : low) = middle;
  }
  return high;
}

Rank keep_typical(Row& row, Rank min_rank, float scale, float typical_p) {
  const double total = row.weight(min_rank, scale);
  const double mean = row.best_logit() + row.weighted_logits(min_rank, scale) / total / scale;
  const auto interval = [&](std::int64_t radius_level) {
    const double radius = to_logit(static_cast<Level>(radius_level));
    return std::pair(std::max(min_rank, min_rank_at(mean - radius)),
                     rank_of(to_level(keep_finite(mean + radius)), 0));
  };
  const auto is_wide_enough = [&](std::int64_t radius_level) {
    const auto [low, high] = interval(radius_level);
    return row.weight(low, scale) - row.weight(high + 1, scale) >= typical_p * total;
  };
  const Level widest = to_level(std::numeric_limits<float>::infinity());
  const auto [low, high] = interval(first_that(-1, widest, is_wide_enough));
  row.forbid_above(high);
  return low;
}

// The likeliest token is always kept.
Rank keep_above_probability(const Row& row, Rank min_rank, float scale, double log_probability) {
  const double scaled = log_probability + math::log(row.weight(min_rank, scale));
  return std::max(min_rank, min_rank_at(row.best_logit() + std::min(scaled, 0.0) / scale));
}

}  // namespace

Rank top_p_cutoff(const Row& row, Rank min_rank, float scale, float top_p) {
  const double limit = top_p * row.weight(min_rank, scale);
  return first_that(min_rank - 1, row.best(),
                    [&](Rank rank) { return row.weight(rank + 1, scale) < limit; });
}

Rank truncate(Row& row, Rank min_rank, const Settings& settings) {
  const float scale = 1 / settings.temperature;
  if (settings.typical_p < 1) min_rank = keep_typical(row, min_rank, scale, settings.typical_p);
  if (settings.epsilon_cutoff > 0) {
    min_rank = keep_above_probability(row, min_rank, scale, math::log(settings.epsilon_cutoff));
  }
  if (settings.eta_cutoff > 0) {
    const double total = row.weight(min_rank, scale);
    const double entropy = math::log(total) - row.weighted_logits(min_rank, scale) / total;
    const double log_eta = math::log(settings.eta_cutoff);
    min_rank =
        keep_above_probability(row, min_rank, scale, std::min(log_eta, log_eta / 2 - entropy));
  }
  return min_rank;
}

}  // namespace plait::sampling
