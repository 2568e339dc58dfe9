// Estimates, from above, of the parts of Task::queued_bytes() that all protocols have.
#pragma once
#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "plait/request.h"

namespace plait::api {

// An estimate may pass 32 bits. This one is still more than any ledger has, and safe to add to.
inline size_t saturated(std::uint64_t bytes) {
  return std::min<std::uint64_t>(bytes, SIZE_MAX / 2);
}

// Counts all but the prompts' tokens. Each prompt has that many samples.
size_t queued_settings_bytes(const GenerationConfig& config, size_t prompts, size_t samples);
size_t queued_image_bytes(const std::vector<ImageSpan>& images);
size_t queued_input_bytes(const std::vector<EmbeddingRequest>& requests);

}  // namespace plait::api
