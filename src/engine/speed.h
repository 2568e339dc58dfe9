// How fast a model runs, measured through the real engine.
#pragma once
#include <vector>

#include "plait/config.h"

namespace plait::engine {

struct SpeedSettings {
  int prompt_tokens = 512;
  int decode_tokens = 128;  // For each sample, after its first token. 0 measures prefill alone.
  int n = 1;                // Samples that share the prompt.
  int repeats = 3;          // After a short warm-up. Each has a new prompt, so none is cached.
};

struct SpeedRun {
  double prefill_tokens_per_second = 0;
  double decode_tokens_per_second = 0;  // Of all samples together.
  double first_token_seconds = 0;
  double repeated_first_token_seconds = 0;  // When the same prompt is sent again.
  int peak_kv_pages = 0;
};

struct SpeedResult {
  std::string device;
  std::string quantization;
  std::vector<SpeedRun> runs;
  SpeedRun median;  // Of each field.
};

// Loads the model, with room for the measurement unless `config` sets sizes. Throws UsageError for
// settings out of range, and Error.
SpeedResult measure_speed(const EngineConfig& config, const SpeedSettings& settings);

}  // namespace plait::engine
