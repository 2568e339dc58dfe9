// Mistral: Llama with a sliding window.
#include "models/llama.h"

namespace plait::models {

Decoder mistral(const Config& config) {
  LlamaOptions options{.default_context = 131072};
  if (config.flag("use_sliding_window", true)) options.windows = read_windows(config, 0);
  return llama_like(config, options);
}

}  // namespace plait::models
