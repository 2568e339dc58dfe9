#include <cstring>

#include "backend/modelled/modelled.h"

namespace plait::backend::cpu {

void model_dpbusd(int lanes, void* sums, const void* unsigned_bytes, const void* signed_bytes) {
  const auto* a = static_cast<const std::uint8_t*>(unsigned_bytes);
  const auto* b = static_cast<const std::int8_t*>(signed_bytes);
  for (int lane = 0; lane < 4 * lanes; lane += 4) {
    std::uint32_t sum = 0;  // It wraps around.
    std::memcpy(&sum, static_cast<char*>(sums) + lane, sizeof(sum));
    for (int at = lane; at < lane + 4; ++at) sum += a[at] * b[at];
    std::memcpy(static_cast<char*>(sums) + lane, &sum, sizeof(sum));
  }
}

}  // namespace plait::backend::cpu
