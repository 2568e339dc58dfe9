// Mistral: Llama with a sliding window.
#include "models/llama.h"

namespace plait::models {

Decoder mistral(const Config& stated) {
  const Config config = stated.with_defaults(R"({"max_position_embeddings": 131072})");
  LlamaOptions options;
  if (config.flag("use_sliding_window", true)) options.windows = read_windows(config);
  return llama_like(config, options);
}

}  // namespace plait::models
