// Estimates, from above, of what a request holds in its task and in the engine until it is
// answered. The answer itself is counted as it grows.
#pragma once
#include <cstddef>

#include "api/openai/request.h"

namespace plait::api::openai {

// The prompts must have been tokenized. `context_tokens` bounds the length of an answer.
size_t queued_bytes_of(const CompletionRequest& request, int context_tokens);

}  // namespace plait::api::openai
