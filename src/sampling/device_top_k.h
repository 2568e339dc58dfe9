// Samples from a row's top-k candidates, which a GPU selects so that the row need not leave it.
#pragma once
#include <optional>

#include "backend/backend.h"
#include "sampling/sampler.h"

namespace plait::sampling {

// Returns what to ask the device about a picked row, or nothing if sampling needs the whole row.
std::optional<backend::TopKRequest> top_k_request(int row, int usable_ids, const Settings& settings,
                                                  const History& history);

// Returns exactly the token that Sampler gives for the whole row, or nothing if the candidates are
// not enough to be sure of it.
std::optional<TokenId> sample_from_top_k(const backend::TopKRequest& asked,
                                         const backend::TopK& list, const Settings& settings,
                                         const History& history);

}  // namespace plait::sampling
