// The part of the memory plan that is for requests, which a MemoryLedger then enforces.
#pragma once
#include <cstdint>

#include "base/units.h"
#include "plait/memory_plan.h"

namespace plait::engine {

struct Plan;

inline constexpr std::int64_t kMinRequestBytes = 16 * kMiB;
// Without --memory-limit the budget is all free memory, which requests should not be able to take.
inline constexpr std::int64_t kMaxSpareRequestBytes = 4 * kGiB;
// It lets in a body of 21 MiB, and decodes the usual progressive JPEG of 12 megapixels.
inline constexpr std::int64_t kPhotographBytes = 80 * kMiB;

std::int64_t photograph_bytes(const MemoryPlan& plan);  // It is 0 without a vision tower.

// Every plan sets this much aside. It is enough to read a prompt that fills the context, and
// with a vision tower also a photograph.
std::int64_t reserved_request_bytes(const MemoryPlan& plan);

// For an engine that is alone. Sets Plan::request_bytes to that reserve, plus most of what the plan
// leaves of this process's budget. Photographs take much of that in ordinary use, so with a vision
// tower, the plan's total then counts it too.
void give_requests_the_rest(Plan& plan);

}  // namespace plait::engine
