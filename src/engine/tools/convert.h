// Saves a model in the form that starts fastest.
#pragma once
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

#include "engine/load/calibration.h"
#include "plait/config.h"

namespace plait::engine {

struct Conversion {
  std::string quantization;
  std::int64_t weights_bytes;
  std::int64_t parameters;
};

// `folder` must be new or empty. It appears only once it is complete.
Conversion convert_model(const EngineConfig& config, const std::filesystem::path& folder,
                         const std::optional<CalibrationText>& text = {});

}  // namespace plait::engine
