#include "models/blocks/gated_attention.h"

namespace plait::models {
namespace {

// In q_proj, each head's queries are followed by as many rows for its gate.
ValueId half_of_q_proj(const Attention& attention, Builder& b, ValueId x, const Layer& layer,
                       int half) {
  const auto rows = [&](const char* tensor) {
    return program::Tensor{.name = layer / tensor,
                           .first_row = half * attention.shape.head_size,
                           .total_rows = 2 * attention.q_width(),
                           .interleave_rows = attention.shape.head_size};
  };
  const auto bias =
      attention.qkv_bias ? std::optional(rows("self_attn.q_proj.bias")) : std::nullopt;
  return b.linear(x, attention.q_width(), rows("self_attn.q_proj.weight"), bias);
}

}  // namespace

ValueId GatedAttention::operator()(Builder& b, ValueId x, const Layer& layer) const {
  Qkv qkv{half_of_q_proj(attention, b, x, layer, 0),
          linear(b, x, attention.kv_width(), layer / "self_attn.k_proj", attention.qkv_bias),
          linear(b, x, attention.kv_width(), layer / "self_attn.v_proj", attention.qkv_bias)};
  const ValueId gate = half_of_q_proj(attention, b, x, layer, 1);
  qkv.q = norm.per_head(b, qkv.q, attention.shape.head_size, layer / "self_attn.q_norm");
  qkv.k = norm.per_head(b, qkv.k, attention.shape.head_size, layer / "self_attn.k_norm");
  return attention.output(b, b.gate(attention.attend(b, qkv, layer), gate), layer);
}

}  // namespace plait::models
