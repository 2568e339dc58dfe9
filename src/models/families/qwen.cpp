// The first Qwen: Qwen2's layer, under other names and with stacked projections.
#include <algorithm>

#include "models/families/llama.h"

namespace plait::models {

Architecture qwen(const Config& stated) {
  const Config config =
      with_usual_names(stated, {{"head_dim", "kv_channels", kHeadSizeRange},
                                {"rms_norm_eps", "layer_norm_epsilon", kEpsilonRange}})
          .with_defaults(R"({"max_position_embeddings": 8192})");
  const RmsNorm norm = read_rms_norm(config);
  Attention attention =
      read_attention(config, {.theta_key = "rotary_emb_base", .fraction_key = "rotary_pct"});
  if (!config.flag("scale_attn_weights", true)) attention.shape.scale = 1;
  attention.qkv_bias = true;
  attention.output_bias = !config.flag("no_bias", true);
  attention.module = "attn";
  attention.stacked_name = "c_attn";
  attention.output_name = "c_proj";
  // Its intermediate_size counts both projections.
  const GatedMlp mlp{
      .inner_size = config.integer("intermediate_size", {2, kFeedForwardRange.max}) / 2,
      .activation = program::Activation::silu,
      .bias = attention.output_bias,
      .names = {"w2", "w1", "c_proj"}};

  // These change nothing within seq_length. Past it, logits would depend on the text's length.
  const bool has_dynamic_rope = config.flag("use_dynamic_ntk", true);
  int context = attention.max_context;
  if (config.flag("use_logn_attn", true) || has_dynamic_rope) {
    context = std::min(context, config.integer("seq_length", kContextRange, context));
  }
  return standard_decoder(config, context, norm,
                          llama_layer(norm, attention, mlp, {"ln_1", "ln_2"}),
                          {"transformer.wte", "transformer.h.", "transformer.ln_f"});
}

}  // namespace plait::models
