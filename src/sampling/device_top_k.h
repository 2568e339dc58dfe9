// Draws from a few of a row's tokens, which a GPU lists so that the row need not leave it.
#pragma once
#include <optional>

#include "backend/backend.h"
#include "sampling/sampler.h"

namespace plait::sampling {

// What to ask about a picked row, or nothing if the draw needs all of it.
std::optional<backend::TopKRequest> top_k_request(int row, int usable_ids, const Settings& settings,
                                                  const History& history);

// Exactly the token that Sampler gives for the whole row, or nothing if the list leaves it in
// doubt.
std::optional<TokenId> settle(const backend::TopKRequest& asked, const backend::TopK& list,
                              const Settings& settings, const History& history);

}  // namespace plait::sampling
