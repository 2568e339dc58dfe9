// Mistral: Llama with a sliding window.
#include "models/llama.h"

namespace plait::models {

Decoder mistral(const Config& config) {
  return llama_like(config, {.default_context = 131072, .windows = read_windows(config, 0)});
}

}  // namespace plait::models
