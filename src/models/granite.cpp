// Granite: Llama with constant factors on its embeddings, scores, branches and logits.
#include "models/llama.h"

namespace plait::models {

Decoder granite(const Config& config) {
  const auto multiplier = [&](std::string_view key) {
    return static_cast<float>(config.number(key, kMultiplierRange, 1));
  };
  LlamaOptions options = read_biases(config);
  options.embedding_scale = multiplier("embedding_multiplier");
  options.score_scale = multiplier("attention_multiplier");
  options.branch_scale = multiplier("residual_multiplier");
  options.logit_scale = 1 / multiplier("logits_scaling");
  return llama_like(config, options);
}

}  // namespace plait::models
