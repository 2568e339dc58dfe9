// Estimates, from above, of the parts of Task::queued_bytes() that all protocols have.
#pragma once
#include <cstddef>
#include <vector>

#include "plait/request.h"

namespace plait::api {

// Counts all but the prompts' tokens. Each prompt has that many samples.
size_t queued_settings_bytes(const GenerationConfig& config, size_t prompts, size_t samples);
size_t queued_image_bytes(const std::vector<ImageSpan>& images);
size_t queued_input_bytes(const std::vector<EmbeddingRequest>& requests);

}  // namespace plait::api
