// Samples from a row's top-k candidates, which a GPU selects so that the row need not leave it.
#pragma once
#include <optional>
#include <vector>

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

// Whether the device's own draw is nearly always that token. It knows of no bias or penalty.
bool can_draw(const Settings& settings);

// Asks for what the logprobs of a row of `width` logits need, with `top` of its likeliest tokens.
backend::TopKRequest logprobs_request(int row, int width, int top, TokenId token);

// Where a device gives a row's log-sum-exp, all of the row's logprobs must come from it, even if
// the row is read after all. Their bits then do not depend on the path that was taken.
float logprob_from(float logit, double log_sum_exp);

// Returns exactly the tokens that Sampler lists, or nothing if the candidates are not enough.
std::optional<std::vector<TokenLogprob>> top_logprobs_from(const backend::TopK& list, int top,
                                                           int usable_ids);

}  // namespace plait::sampling
