// gpt-oss: Llama with biases, attention sinks, a window in every other layer, and experts whose
// gates are clamped.
#include "models/llama.h"

namespace plait::models {

Decoder gpt_oss(const Config& stated) {
  const Config config = stated.with_defaults(R"({
      "max_position_embeddings": 131072, "num_key_value_heads": 8, "head_dim": 64,
      "num_experts_per_tok": 4, "attention_bias": true, "sliding_window": 128,
      "rms_norm_eps": 1e-5, "rope_theta": 150000,
      "rope_parameters": {"rope_type": "yarn", "factor": 32, "truncate": false,
                          "original_max_position_embeddings": 4096}})");
  if (!config.has("rope_parameters") && !config.has("rope_scaling")) {
    config.refuse("rope_parameters", "is null. Leave it out to get gpt-oss's YaRN");
  }
  Mixture mixture = read_mixture(config, 128, "intermediate_size");
  if (mixture.rule.activation != program::Activation::silu)
    config.unsupported("hidden_act", "silu");
  mixture.rule.clamp = program::Experts::Clamp{
      .limit = static_cast<float>(config.number("swiglu_limit", kMultiplierRange, 7)),
      .slope = static_cast<float>(config.number("swiglu_alpha", kMultiplierRange, 1.702))};
  mixture.router = "router";
  mixture.bias = true;
  mixture.transposed = true;

  LlamaOptions options = read_biases(config);
  options.sinks = true;
  options.windows = read_windows(config, [](int layer) { return layer % 2 == 0; });
  options.mixture = mixture;
  return llama_like(config, options);
}

}  // namespace plait::models
