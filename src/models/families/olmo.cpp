// OLMo: Llama with a LayerNorm that has no weights, and with queries, keys and values clipped.
#include "models/families/llama.h"

namespace plait::models {

Architecture olmo(const Config& config) {
  const auto norm = [](Builder& b, ValueId x, const std::string& /*module*/) {
    return b.normalize(x, program::Norm::Kind::layer, b.width(x), 1e-5F);
  };
  const Attention attention = read_attention_with_bias(config);
  const auto limit = static_cast<float>(config.number("clip_qkv", kMultiplierRange, 0));

  const auto self_attention = [=](Builder& b, ValueId x, const Layer& layer) {
    const Qkv qkv = clipped(b, attention.project(b, x, layer), limit);
    return attention.output(b, attention.attend(b, qkv, layer), layer);
  };
  return standard_decoder(config, attention.max_context, norm,
                          llama_layer(norm, self_attention, read_gated_mlp(config)));
}

}  // namespace plait::models
