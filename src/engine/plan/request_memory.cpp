#include "engine/plan/request_memory.h"

#include <algorithm>

#include "engine/plan/accounting.h"

namespace plait::engine {

std::int64_t photograph_bytes(const MemoryPlan& plan) {
  return plan.max_images > 0 ? kPhotographBytes : 0;
}

std::int64_t reserved_request_bytes(const MemoryPlan& plan) {
  // A token is some five bytes of text, and reading a byte takes some thirty.
  constexpr std::int64_t kReadingBytesPerToken = 256;
  return std::max(kMinRequestBytes, plan.max_single_sequence_length * kReadingBytesPerToken) +
         photograph_bytes(plan);
}

void give_requests_the_rest(Plan& plan) {
  constexpr std::int64_t kManyPhotographsBytes = 160 * kMiB;
  MemoryPlan& memory = plan.memory;
  const MemoryPlan::Place host = charged_to(memory, 0);
  // An eighth stays free, for what the allocator wastes.
  const std::int64_t spare = std::clamp<std::int64_t>(
      (host.budget_bytes - host.total_bytes) / 8 * 7, 0, kMaxSpareRequestBytes);
  // Sums of charges must fit in a size_t.
  plan.request_bytes = std::min<std::int64_t>(reserved_request_bytes(memory) + spare, SIZE_MAX / 4);
  if (memory.max_images == 0) return;
  for (std::int64_t* bytes : {&memory.runtime_bytes, &memory.total_bytes,
                              &memory.places[0].runtime_bytes, &memory.places[0].total_bytes}) {
    *bytes += std::min(spare, kManyPhotographsBytes);
  }
}

}  // namespace plait::engine
