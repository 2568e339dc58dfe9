// GPT-J: parallel layers with LayerNorm, and RoPE on neighbouring dimensions of a part of each
// head.
#include "models/families/llama.h"

namespace plait::models {

Architecture gptj(const Config& stated) {
  const Config config = with_gpt_names(stated)
                            .with_defaults(R"({"rotary_dim": 64})")
                            .with_values(R"({"num_key_value_heads": null})");
  config.ignore("rotary");  // The published config has this, and it is always so.
  const LayerNorm norm = read_layer_norm(config, "layer_norm_epsilon", 1e-5);
  Attention attention = read_attention(config, {.count_key = "rotary_dim", .interleaved = true});
  attention.module = "attn";
  attention.output_name = "out_proj";
  const PlainMlp mlp = read_plain_mlp(config, "fc_in", "fc_out", "activation_function");
  Architecture model = standard_decoder(config, attention.max_context, norm,
                                        parallel_layer(norm, attention, mlp, "ln_1"),
                                        {"transformer.wte", "transformer.h.", "transformer.ln_f"});
  model.logit_bias = program::Tensor{"lm_head.bias"};
  return model;
}

}  // namespace plait::models
