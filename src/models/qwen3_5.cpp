// Qwen3.5: most layers are gated DeltaNets, and the rest have Qwen3's attention with an output gate
// and heads that rotate only in part. Gains are stored less one. Its RoPE has three axes for
// images, which are all the same for text.
#include <algorithm>

#include "models/delta_net.h"
#include "models/llama.h"

namespace plait::models {
namespace {

constexpr std::string_view kRecurrentLayer = "linear_attention";

constexpr std::string_view kDefaultsOfQwen35 = R"({
    "vocab_size": 248320, "intermediate_size": 12288, "num_attention_heads": 16, "head_dim": 256,
    "max_position_embeddings": 32768, "partial_rotary_factor": 0.25})";

std::vector<bool> read_recurrent_layers(const Config& config) {
  const int period = config.integer("full_attention_interval", kLayersRange, 4);
  std::vector<bool> recurrent = read_layer_types(
      config, kRecurrentLayer, [&](int layer) { return (layer + 1) % period != 0; });
  if (std::ranges::count(recurrent, false) == 0) {
    config.refuse(config.has("layer_types") ? "layer_types" : "full_attention_interval",
                  "leaves no layer with full attention, and plait needs one");
  }
  return recurrent;
}

LlamaOptions qwen3_5_options(const Config& config) {
  if (!config.flag("attn_output_gate", true)) config.unsupported("attn_output_gate", "true");
  refuse_if_true(config, "mlp_bias");
  LlamaOptions options = read_biases(config);
  options.query_key_norms = LlamaOptions::QueryKeyNorms::per_head;
  options.gain_addend = 1;
  options.gated_attention = true;
  options.full_rope = options.sliding_rope = {.share_key = kRotatedShare};
  for (const bool recurrent : read_recurrent_layers(config)) {
    options.mixers.emplace_back();
    if (recurrent) options.mixers.back() = DeltaNet(config);
  }
  return options;
}

}  // namespace

Decoder qwen3_5(const Config& stated) {
  const Config config = stated.with_defaults(kDefaultsOfQwen35).with_defaults(R"({
      "hidden_size": 4096, "num_hidden_layers": 32, "num_key_value_heads": 4})");
  return llama_like(config, qwen3_5_options(config));
}

Decoder qwen3_5_moe(const Config& stated) {
  const Config config = stated.with_defaults(kDefaultsOfQwen35).with_defaults(R"({
      "hidden_size": 2048, "num_hidden_layers": 40, "num_key_value_heads": 2,
      "num_experts_per_tok": 8, "moe_intermediate_size": 512})");
  if (!config.flag("norm_topk_prob", true)) config.unsupported("norm_topk_prob", "true");
  Mixture mixture = read_mixture(config, 256, "moe_intermediate_size");
  mixture.shared_size = config.integer("shared_expert_intermediate_size", kFeedForwardRange, 512);
  LlamaOptions options = qwen3_5_options(config);
  options.mixture = mixture;
  return llama_like(config, options);
}

}  // namespace plait::models
