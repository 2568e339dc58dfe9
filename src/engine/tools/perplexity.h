// How well a model predicts a text, by llama.cpp's protocol: the text is cut into windows of 512
// tokens, and the second half of each is scored.
#pragma once
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "plait/config.h"

namespace plait::engine {

struct PerplexitySettings {
  std::optional<int> chunks;   // At most this many windows are scored.
  std::string against;         // A model to run at f32 and compare with, or empty.
  std::string against_logits;  // A file of formats::SavedLogits, which replaces that and the text.
};

struct Estimate {
  double value;
  double standard_error;
};

struct PerplexityResult {
  struct Comparison {
    Estimate perplexity;     // The baseline model's own perplexity.
    Estimate kl_divergence;  // KL(other || this), in nats per token.
    double same_top_token;   // The fraction of positions where both rank the same token first.
  };

  int chunks;
  std::int64_t scored_tokens;
  Estimate perplexity;
  std::optional<Comparison> against;
};

// Shows its progress on stderr. Throws Error, as for a text shorter than one window.
PerplexityResult measure_perplexity(const EngineConfig& config, std::string_view text,
                                    const PerplexitySettings& settings);

}  // namespace plait::engine
