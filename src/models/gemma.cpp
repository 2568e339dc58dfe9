// Gemma: Llama with scaled embeddings, GELU and gains that are stored less one. Gemma 2 adds norms
// after each branch, windows and soft caps. Gemma 3 norms queries and keys in place of the caps.
#include <cmath>

#include "models/llama.h"

namespace plait::models {
namespace {

constexpr Config::Range kCapRange{0.01, 1000};

// Gemma 3's multimodal configs leave out every size that equals its default.
constexpr std::string_view kDefaultsSinceGemma2 = R"({
    "hidden_size": 2304, "intermediate_size": 9216, "num_hidden_layers": 26,
    "num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 256,
    "tie_word_embeddings": true})";

float read_cap(const Config& config, std::string_view key) {
  return static_cast<float>(config.number(key, kCapRange, 0));
}

LlamaOptions gemma_options(const Config& config) {
  refuse_if_true(config, "use_bidirectional_attention");
  LlamaOptions options = read_biases(config);
  options.gain_addend = 1;
  options.embedding_scale =
      static_cast<float>(std::sqrt(config.integer("hidden_size", kHiddenRange)));
  options.activation = read_activation(config, "hidden_activation", "gelu_pytorch_tanh");
  return options;
}

// The last layer of every `period` has full attention.
LlamaOptions gemma2_options(const Config& config, int period) {
  LlamaOptions options = gemma_options(config);
  options.norms = LlamaOptions::Norms::before_and_after;
  options.score_scale = static_cast<float>(
      1 / std::sqrt(config.number("query_pre_attn_scalar", kMultiplierRange, 256)));
  options.logit_cap = read_cap(config, "final_logit_softcapping");
  options.windows = read_windows(config, [&](int layer) { return (layer + 1) % period != 0; });
  return options;
}

}  // namespace

Decoder gemma(const Config& stated) {
  const Config config = stated.with_defaults(R"({
      "max_position_embeddings": 8192, "num_key_value_heads": 16, "head_dim": 256,
      "tie_word_embeddings": true})");
  LlamaOptions options = gemma_options(config);
  // The first releases say "gelu" here, and mean its tanh form.
  if (!config.has("hidden_activation") && config.text("hidden_act", "gelu") != "gelu") {
    options.activation = read_activation(config, "hidden_act", {});
  }
  return llama_like(config, options);
}

Decoder gemma2(const Config& stated) {
  const Config config = stated.with_defaults(kDefaultsSinceGemma2).with_defaults(R"({
      "vocab_size": 256000, "max_position_embeddings": 8192,
      "attn_logit_softcapping": 50, "final_logit_softcapping": 30})");
  LlamaOptions options = gemma2_options(config, 2);
  options.score_cap = read_cap(config, "attn_logit_softcapping");
  return llama_like(config, options);
}

Decoder gemma3(const Config& stated) {
  const Config config = stated.with_defaults(kDefaultsSinceGemma2).with_defaults(R"({
      "vocab_size": 262208, "max_position_embeddings": 131072, "rope_theta": 1e6})");
  if (config.has("attn_logit_softcapping")) config.unsupported("attn_logit_softcapping", "null");
  if (config.is_null("sliding_window"))
    config.refuse("sliding_window", "is null, but Gemma 3 needs one");
  if (config.has("rope_scaling") && config.has("rope_parameters")) {
    config.refuse("rope_scaling", "is given beside rope_parameters. Keep only one of them");
  }
  LlamaOptions options =
      gemma2_options(config, config.integer("sliding_window_pattern", kLayersRange, 6));
  options.query_key_norms = LlamaOptions::QueryKeyNorms::per_head;
  options.sliding_rope = {.theta_key = "rope_local_base_freq", .takes_shared_scaling = false};
  return llama_like(config, options);
}

}  // namespace plait::models
