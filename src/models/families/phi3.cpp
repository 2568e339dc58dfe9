// Phi-3 and Phi-4: Llama's layer with stacked projections, and RoPE that may be partial.
#include "models/families/llama.h"

namespace plait::models {

Architecture phi3(const Config& stated) {
  const Config config = stated.with_defaults(R"({
      "max_position_embeddings": 4096, "original_max_position_embeddings": 4096,
      "rms_norm_eps": 1e-5, "sliding_window": null})");
  Attention attention =
      read_attention(config, {.fraction_key = kRotaryFraction, .yarn_means_longrope = true});
  attention.windows = read_uniform_windows(config);
  const GatedMlp mlp = read_gated_mlp(config);

  const auto stacked_attention = [=](Builder& b, ValueId x, const Layer& layer) {
    const int kv_width = attention.kv_width();
    const std::vector<ValueId> qkv = stacked_linear(b, x, {attention.q_width(), kv_width, kv_width},
                                                    layer / "self_attn.qkv_proj");
    return attention.output(b, attention.attend(b, {qkv[0], qkv[1], qkv[2]}, layer), layer);
  };
  const auto stacked_mlp = [=](Builder& b, ValueId x, const Layer& layer) {
    const std::vector<ValueId> gate_up =
        stacked_linear(b, x, {mlp.inner_size, mlp.inner_size}, layer / "mlp.gate_up_proj");
    const ValueId inner = b.multiply(b.activate(gate_up[0], mlp.activation), gate_up[1]);
    return linear(b, inner, b.width(x), layer / "mlp.down_proj", false);
  };
  const RmsNorm norm = read_rms_norm(config);
  return standard_decoder(config, attention.max_context, norm,
                          llama_layer(norm, stacked_attention, stacked_mlp));
}

}  // namespace plait::models
