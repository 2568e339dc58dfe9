// SmolLM3: Llama with layers that have no RoPE. Those may have a window instead.
#include <fmt/core.h>

#include "models/llama.h"

namespace plait::models {
namespace {

std::vector<int> read_rotating_layers(const Config& config) {
  const int layers = config.integer("num_hidden_layers", kLayersRange);
  // Despite its name, this has a 1 for each layer that has RoPE.
  std::vector<int> rotates = config.integers("no_rope_layers", {0, 1});
  if (!config.has("no_rope_layers")) {
    const int interval = config.integer("no_rope_layer_interval", kLayersRange, 4);
    for (int layer = 0; layer < layers; ++layer) rotates.push_back((layer + 1) % interval != 0);
  }
  if (std::ssize(rotates) < layers) {
    config.refuse("no_rope_layers", fmt::format("lists {} layers, but num_hidden_layers is {}",
                                                rotates.size(), layers));
  }
  return rotates;
}

}  // namespace

Decoder smollm3(const Config& stated) {
  const Config config = stated.with_defaults(R"({
      "max_position_embeddings": 32768, "num_key_value_heads": 4, "rope_theta": 2e6,
      "sliding_window": null, "tie_word_embeddings": true})");
  LlamaOptions options = read_biases(config);
  options.rotates = read_rotating_layers(config);
  if (config.flag("use_sliding_window", false)) {
    options.windows = read_windows(config, [&](int layer) { return options.rotates[layer] == 0; });
  }
  return llama_like(config, options);
}

}  // namespace plait::models
