// The options and spellings that plait accepts so that MLC-LLM's command lines run.
#pragma once
#include <optional>
#include <span>
#include <string_view>

#include "engine/options.h"

namespace plait::engine {

// They have no field in EngineConfig, and only log that they are not used.
std::span<const Option> mlc_options();

// The format that stands for one of MLC's, such as q4f16_1.
std::optional<Quantization> mlc_quantization(std::string_view name);

// MLC writes an additional model as "model,library". This returns the model.
std::string_view without_mlc_library(std::string_view text);

}  // namespace plait::engine
