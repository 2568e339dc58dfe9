// gpt-oss: Llama's layer with biases, attention sinks, a sliding window in every other layer, and
// experts whose SwiGLU is clamped.
#include "models/blocks/moe.h"
#include "models/families/llama.h"

namespace plait::models {

Architecture gpt_oss(const Config& stated) {
  const Config config = stated.with_defaults(R"({
      "max_position_embeddings": 131072, "num_key_value_heads": 8, "head_dim": 64,
      "num_experts_per_tok": 4, "attention_bias": true, "sliding_window": 128,
      "rms_norm_eps": 1e-5, "rope_theta": 150000,
      "rope_parameters": {"rope_type": "yarn", "factor": 32, "truncate": false,
                          "original_max_position_embeddings": 4096}})");
  if (!config.has("rope_parameters") && !config.has("rope_scaling")) {
    config.refuse("rope_parameters", "is null. Leave it out to get gpt-oss's YaRN");
  }
  Moe moe = read_moe(config, 128, "intermediate_size", program::Activation::silu);
  moe.rule.clamp = program::Experts::Clamp{
      .limit = static_cast<float>(config.number("swiglu_limit", kMultiplierRange, 7)),
      .slope = static_cast<float>(config.number("swiglu_alpha", kMultiplierRange, 1.702))};
  moe.router = "mlp.router";
  moe.bias = true;
  moe.transposed = true;

  Attention attention = read_attention_with_bias(config);
  attention.windows = read_windows(config, [](int layer) { return layer % 2 == 0; });
  const auto attention_with_sinks = [=](Builder& b, ValueId x, const Layer& layer) {
    const program::Tensor sinks{layer / "self_attn.sinks"};
    return attention.output(b, attention.attend(b, attention.project(b, x, layer), layer, sinks),
                            layer);
  };
  const RmsNorm norm = read_rms_norm(config);
  return standard_decoder(config, attention.max_context, norm,
                          llama_layer(norm, attention_with_sinks, moe));
}

}  // namespace plait::models
