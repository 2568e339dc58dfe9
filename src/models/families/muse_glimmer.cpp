// Muse Glimmer: Gemma 2's four norms, around attention that has QK-norm and an output gate. Every
// fourth layer has full attention and no RoPE.
#include <fmt/core.h>

#include "models/families/llama.h"

namespace plait::models {

Architecture muse_glimmer(const Config& stated) {
  const Config config = stated.with_defaults(R"({
      "max_position_embeddings": 131072, "num_key_value_heads": 2, "head_dim": 128,
      "rms_norm_eps": 1e-5, "sliding_window": 2048})");
  const auto number = [&](std::string_view key, double usual) {
    return static_cast<float>(config.number(key, kMultiplierRange, usual));
  };
  const RmsNorm norm = read_rms_norm(config, 1);
  const RmsNorm after{static_cast<float>(config.number("post_norm_eps", kEpsilonRange, 1e-8)), 1};
  const RmsNorm plain{norm.epsilon};
  const GatedMlp mlp = read_gated_mlp(config, "hidden_activation");

  const int layers = config.integer("num_hidden_layers", kLayersRange);
  const auto is_local = [=](int layer) { return (layers - 1 - layer) % 4 != 0; };
  Attention with_rope = read_attention_with_bias(config);
  with_rope.windows = read_windows(config, is_local);
  with_rope.shape.scale *= number("qk_scale_factor", 3.87);
  Attention without_rope = with_rope;
  without_rope.full_rope = without_rope.sliding_rope = {};
  // transformers asks only whether each of these is 0.
  const std::vector<double> thetas = config.numbers("layer_rope_theta", {0, 1e15});
  if (!thetas.empty() && std::ssize(thetas) < layers) {
    config.refuse("layer_rope_theta", fmt::format("lists {} layers, but num_hidden_layers is {}",
                                                  thetas.size(), layers));
  }
  const bool has_qk_gains = config.flag("qk_norm_gains", false);  // GGUF keeps the scale in them.

  const auto glimmer_layer = [=](Builder& b, ValueId x, const Layer& layer) {
    const bool has_rope = thetas.empty() ? is_local(layer.index) : thetas[layer.index] != 0;
    const Attention& attention = has_rope ? with_rope : without_rope;
    const auto per_head = [&](ValueId heads, const char* gain) {
      return b.normalize(
          heads, program::Norm::Kind::rms, attention.shape.head_size, norm.epsilon,
          has_qk_gains ? std::optional(program::Tensor{layer / gain}) : std::nullopt);
    };
    ValueId h = norm(b, x, layer / "input_layernorm");
    const ValueId gate = linear(b, h, attention.q_width(), layer / "self_attn.gate_proj", false);
    Qkv qkv = attention.project(b, h, layer);
    qkv.q = per_head(qkv.q, "self_attn.q_norm.weight");
    qkv.k = per_head(qkv.k, "self_attn.k_norm.weight");
    h = attention.output(b, b.gate(attention.attend(b, qkv, layer), gate), layer);
    x = b.add(after(b, h, layer / "post_attention_layernorm"), x);

    h = mlp(b, norm(b, x, layer / "pre_feedforward_layernorm"), layer);
    return b.add(after(b, h, layer / "post_feedforward_layernorm"), x);
  };
  Architecture model = standard_decoder(config, with_rope.max_context, plain, glimmer_layer);
  model.embed = [=, look_up = model.embed](Builder& b) {
    const ValueId x = look_up(b);
    return b.normalize(x, program::Norm::Kind::rms, b.width(x), norm.epsilon);
  };
  model.logit_scale = number("output_multiplier", 0.19611613513818404);
  model.logit_cap = static_cast<float>(config.number("final_logit_softcapping", {0, 1e6}, 20));
  return model;
}

}  // namespace plait::models
