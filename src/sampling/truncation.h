// The filters that depend on the whole distribution: typical_p, epsilon_cutoff and eta_cutoff.
#pragma once
#include "sampling/row.h"
#include "sampling/sampler.h"

namespace plait::sampling {

// Returns the rank down to which top_p keeps the tokens, among those that reach `min_rank`.
Rank top_p_cutoff(const Row& row, Rank min_rank, float scale, float top_p);

// Applies the three filters to the tokens that reach `min_rank`, and returns the rank down to which
// they are kept. typical_p may also drop the likeliest tokens, which it makes impossible in `row`.
Rank truncate(Row& row, Rank min_rank, const Settings& settings);

}  // namespace plait::sampling
