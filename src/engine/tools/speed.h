// How fast a model runs, measured through the real engine, and how fast its device could go.
#pragma once
#include <vector>

#include "backend/backend.h"
#include "plait/config.h"

namespace plait::engine {

struct SpeedSettings {
  int prompt_tokens = 512;
  int decode_tokens = 128;  // Each sample decodes this many. 0 measures prefill alone.
  int n = 1;                // Samples that share the prompt.
  int repeats = 3;          // Each run has a new prompt, so none is cached.
  std::vector<int> depths;  // Also decodes after this many tokens, which are prefilled only once.
  std::vector<int> step_tokens;  // Also times steps that decode this many samples.
};

// A speed, with the memory traffic and arithmetic that it implies, for comparison with the
// roofline.
struct Throughput {
  double tokens_per_second = 0;
  double read_bytes_per_second = 0;   // Counts each step's weights and, in decode, its KV pages.
  double integer_ops_per_second = 0;  // Counts the matmuls with quantized weights.
};

struct SpeedRun {
  Throughput prefill;
  Throughput decode;                        // The sum over all samples.
  double first_token_seconds = 0;           // Time to first token (TTFT).
  double repeated_first_token_seconds = 0;  // The TTFT when the prompt is sent again.
  int peak_kv_pages = 0;
};

struct DepthSpeed {
  int depth;
  Throughput prefill;  // It is measured once, starting from the previous depth.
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
  SpeedRun median;                 // Each field is its own median.
  std::vector<DepthSpeed> depths;  // These two are medians, in ascending order.
  std::vector<StepSpeed> steps;
};

// Loads the model, with room for the measurement unless `config` sets sizes. Throws UsageError for
// settings out of range, and Error.
SpeedResult measure_speed(const EngineConfig& config, const SpeedSettings& settings);

// Measures the device and threads that `config` chooses, within its memory budget. Loads no model.
backend::Roofline measure_roofline(const EngineConfig& config);

}  // namespace plait::engine
