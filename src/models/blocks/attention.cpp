#include "models/blocks/attention.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace plait::models {

Qkv clipped(Builder& b, Qkv qkv, float limit) {
  for (ValueId* each : {&qkv.q, &qkv.k, &qkv.v}) {
    if (limit > 0) *each = b.clamp(*each, -limit, limit);
  }
  return qkv;
}

Qkv Attention::project(Builder& b, ValueId x, const Layer& layer) const {
  if (!stacked_name.empty()) {
    const std::vector<ValueId> parts = stacked_linear(b, x, {q_width(), kv_width(), kv_width()},
                                                      layer / module + "." + stacked_name, qkv_bias,
                                                      is_stacked_by_head ? shape.kv_heads : 1);
    return {parts[0], parts[1], parts[2]};
  }
  return {linear(b, x, q_width(), layer / module + ".q_proj", qkv_bias),
          linear(b, x, kv_width(), layer / module + ".k_proj", qkv_bias),
          linear(b, x, kv_width(), layer / module + ".v_proj", qkv_bias)};
}

ValueId Attention::attend(Builder& b, const Qkv& qkv, const Layer& layer,
                          const std::optional<program::Tensor>& sinks) const {
  program::Attention::Shape own = shape;
  const int window = windows.empty() ? 0 : windows[layer.index];
  if (window > 0) own.window = has_chunks ? program::Window::chunks(window) : window;
  return b.attention(qkv.q, qkv.k, qkv.v, own, window > 0 ? sliding_rope : full_rope, sinks);
}

ValueId Attention::output(Builder& b, ValueId x, const Layer& layer) const {
  return linear(b, x, hidden_size, layer / module + "." + output_name, output_bias);
}

ValueId Attention::operator()(Builder& b, ValueId x, const Layer& layer) const {
  return output(b, attend(b, project(b, x, layer), layer), layer);
}

Attention read_attention(const Config& config, const RopeDialect& full,
                         const std::optional<RopeDialect>& sliding) {
  const int hidden_size = config.integer("hidden_size", kHiddenRange);
  const int heads = config.integer("num_attention_heads", kHeadsRange);
  const int kv_heads = config.integer("num_key_value_heads", kHeadsRange, heads);
  if (heads % kv_heads != 0) {
    config.refuse("num_key_value_heads",
                  fmt::format("is {}, but must divide num_attention_heads, {}", kv_heads, heads));
  }
  const int size = config.has("head_dim")
                       ? config.integer("head_dim", kHeadSizeRange)
                       : implied_head_size(config, "num_attention_heads", heads, hidden_size);
  const int context = config.integer("max_position_embeddings", kContextRange, 2048);
  const Positions of_full = read_rope(config, kFullLayer, size, context, full);
  const Positions of_sliding =
      read_rope(config, kSlidingLayer, size, context, sliding.value_or(full));
  return {.shape = {heads, kv_heads, size, inverse_sqrt(size)},
          .hidden_size = hidden_size,
          .max_context = std::max(of_full.context, of_sliding.context),
          .full_rope = of_full.rope,
          .sliding_rope = of_sliding.rope};
}

Attention read_attention_with_bias(const Config& config, const RopeDialect& full,
                                   const std::optional<RopeDialect>& sliding) {
  Attention attention = read_attention(config, full, sliding);
  attention.qkv_bias = attention.output_bias = config.flag("attention_bias", false);
  return attention;
}

Attention read_attention_without_rope(const Config& config) {
  Attention attention = read_attention(
      config.with_values(R"({"rope_scaling": null, "rope_parameters": null, "rope_theta": null})"));
  attention.full_rope = attention.sliding_rope = {};
  return attention;
}

int implied_head_size(const Config& config, std::string_view heads_key, int heads,
                      int hidden_size) {
  const int size = hidden_size / heads;
  if (hidden_size % heads != 0 || size < kHeadSizeRange.min || size > kHeadSizeRange.max) {
    config.refuse(heads_key,
                  fmt::format("is {}, but must divide the hidden size, {}, into equal "
                              "heads of {} to {}",
                              heads, hidden_size, kHeadSizeRange.min, kHeadSizeRange.max));
  }
  return size;
}

float inverse_sqrt(double size) { return static_cast<float>(1 / std::sqrt(size)); }

}  // namespace plait::models
