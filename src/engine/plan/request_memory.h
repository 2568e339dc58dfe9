// The part of the memory plan that is for requests, which a MemoryLedger then enforces.
#pragma once
#include <cstdint>

#include "base/units.h"
#include "plait/memory_plan.h"

namespace plait::engine {

inline constexpr std::int64_t kMinRequestBytes = 16 * kMiB;
// Without --memory-limit the budget is all free memory, which requests should not be able to take.
inline constexpr std::int64_t kMaxSpareRequestBytes = 4 * kGiB;

// Every plan sets this much aside. It is enough to read a prompt that fills the context.
std::int64_t reserved_request_bytes(int context_tokens);

// Gives that reserve, plus most of what the plan leaves of this process's budget.
std::int64_t request_memory_capacity(const MemoryPlan& plan);

}  // namespace plait::engine
