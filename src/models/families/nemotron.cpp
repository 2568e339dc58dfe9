// Nemotron-4 and Minitron: Llama's layer with partial RoPE, an MLP with no gate, and a LayerNorm
// that multiplies by 1 + weight.
#include "models/families/llama.h"

namespace plait::models {

Architecture nemotron(const Config& stated) {
  const Config config = stated.with_defaults(R"({
      "max_position_embeddings": 4096, "intermediate_size": 24576, "hidden_act": "relu2",
      "partial_rotary_factor": 0.5})");
  config.ignore("kv_channels");  // Minitron's config repeats head_dim in it.
  LayerNorm norm = read_layer_norm(config, "norm_eps", 1e-5);
  norm.gain_addend = 1;
  const Attention attention = read_attention_with_bias(config, {.fraction_key = kRotaryFraction});
  PlainMlp mlp = read_plain_mlp(config, "up_proj", "down_proj");
  mlp.bias = config.flag("mlp_bias", false);
  return standard_decoder(config, attention.max_context, norm, llama_layer(norm, attention, mlp));
}

}  // namespace plait::models
