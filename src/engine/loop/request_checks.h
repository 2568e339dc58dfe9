// Refuses a request that is out of range or could never fit, naming the field at fault.
#pragma once
#include "engine/load/text_processor.h"
#include "plait/memory_plan.h"
#include "plait/request.h"

namespace plait::engine {

inline constexpr int kMaxSaltBytes = 1024;

// Makes the checks that need no model. Throws RequestError.
void check_ranges(const GenerationConfig& config);

// Throws RequestError. `context_tokens` is the limit that the model or the options set, whatever
// the KV cache holds.
void check_request(const Request& request, const TextProcessor& processor, const MemoryPlan& plan,
                   int context_tokens);

}  // namespace plait::engine
