// Bounds the tokens of a model's images, and with them its tower's memory and time.
#pragma once
#include "engine/load/model_spec.h"
#include "plait/config.h"

namespace plait::engine {

// Qwen's processors allow 16,384, which would take gigabytes and, on a CPU, many minutes.
inline constexpr int kDefaultMaxImageTokens = 4096;

// Throws UsageError if the model's images cannot be as small as the options ask.
void limit_images(const EngineConfig& config, ModelSpec& model);

}  // namespace plait::engine
