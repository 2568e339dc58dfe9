// How fast a model runs, measured through the real engine, and how fast its device could go.
#pragma once
#include <vector>

#include "backend/backend.h"
#include "plait/config.h"

namespace plait::engine {

struct SpeedSettings {
  int prompt_tokens = 512;
  int decode_tokens = 128;  // For each sample, after its first token. 0 measures prefill alone.
  int n = 1;                // Samples that share the prompt.
  int repeats = 3;          // After a short warm-up. Each has a new prompt, so none is cached.
  std::vector<int> depths;  // Also decodes after this many tokens, which are prefilled only once.
  std::vector<int> step_tokens;  // Also times steps that decode this many samples.
};

// A speed, and the least that the hardware does to reach it.
struct Throughput {
  double tokens_per_second = 0;
  double read_bytes_per_second = 0;   // Each step's matrices, and in decoding the pages in use.
  double integer_ops_per_second = 0;  // Of the products with quantized matrices.
};

struct SpeedRun {
  Throughput prefill;
  Throughput decode;  // Of all samples together.
  double first_token_seconds = 0;
  double repeated_first_token_seconds = 0;  // When the same prompt is sent again.
  int peak_kv_pages = 0;
};

struct DepthSpeed {
  int depth;
  Throughput prefill;  // From the depth before, in one run.
  Throughput decode;
};

struct StepSpeed {
  int tokens;
  Throughput throughput;

  double seconds() const { return tokens / throughput.tokens_per_second; }
};

struct SpeedResult {
  std::string device;
  std::string quantization;
  std::vector<SpeedRun> runs;
  SpeedRun median;                 // Of each field.
  std::vector<DepthSpeed> depths;  // These two are medians, in ascending order.
  std::vector<StepSpeed> steps;
};

// Loads the model, with room for the measurement unless `config` sets sizes. Throws UsageError for
// settings out of range, and Error.
SpeedResult measure_speed(const EngineConfig& config, const SpeedSettings& settings);

// Of the device and threads that `config` chooses, within its memory budget. Loads no model.
backend::Roofline measure_roofline(const EngineConfig& config);

}  // namespace plait::engine
