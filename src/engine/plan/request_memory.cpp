#include "engine/plan/request_memory.h"

#include <algorithm>

#include "engine/plan/accounting.h"

namespace plait::engine {

std::int64_t reserved_request_bytes(int context_tokens) {
  // A token is some five bytes of text, and reading a byte takes some thirty.
  constexpr std::int64_t kReadingBytesPerToken = 256;
  return std::max(kMinRequestBytes, context_tokens * kReadingBytesPerToken);
}

std::int64_t request_memory_capacity(const MemoryPlan& plan) {
  const MemoryPlan::Place host = charged_to(plan, 0);
  // An eighth stays free, for what the allocator wastes.
  const std::int64_t spare = (host.budget_bytes - host.total_bytes) / 8 * 7;
  return reserved_request_bytes(plan.max_single_sequence_length) +
         std::clamp<std::int64_t>(spare, 0, kMaxSpareRequestBytes);
}

}  // namespace plait::engine
