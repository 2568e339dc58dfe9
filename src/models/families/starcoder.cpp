// StarCoder (GPTBigCode) is GPT-2 with one KV head. StarCoder2 has GQA, RoPE and a sliding window.
#include "models/families/llama.h"

namespace plait::models {

Architecture gpt_bigcode(const Config& stated) {
  refuse_if_true(stated, "add_cross_attention");
  const bool is_multi_query = stated.flag("multi_query", true);
  const Config config =
      with_gpt_names(stated)
          .with_defaults(R"({"max_position_embeddings": 1024, "tie_word_embeddings": true})")
          .with_values(is_multi_query ? R"({"num_key_value_heads": 1})"
                                      : R"({"num_key_value_heads": null})");
  const LayerNorm norm = read_layer_norm(config, "layer_norm_epsilon", 1e-5);
  Attention attention = read_attention_without_rope(config);
  if (!config.flag("scale_attn_weights", true)) attention.shape.scale = 1;
  attention.qkv_bias = attention.output_bias = attention.is_stacked_by_head = true;
  attention.module = "attn";
  attention.stacked_name = "c_attn";
  attention.output_name = "c_proj";
  const PlainMlp mlp = read_plain_mlp(config, "c_fc", "c_proj", "activation_function");

  Architecture model = standard_decoder(config, attention.max_context, norm,
                                        llama_layer(norm, attention, mlp, {"ln_1", "ln_2"}),
                                        {"transformer.wte", "transformer.h.", "transformer.ln_f"});
  model.embed = [look_up = model.embed, positions = attention.max_context](Builder& b) {
    const ValueId tokens = look_up(b);
    return b.add(tokens, b.embed_positions({"transformer.wpe.weight"}, positions, b.width(tokens)));
  };
  return model;
}

Architecture starcoder2(const Config& stated) {
  const Config config = stated.with_defaults(R"({
      "max_position_embeddings": 4096, "num_key_value_heads": 2, "intermediate_size": 12288,
      "sliding_window": null, "tie_word_embeddings": true})");
  const LayerNorm norm = read_layer_norm(config, "norm_epsilon", 1e-5);
  Attention attention = read_attention(config);
  attention.windows = read_uniform_windows(config);
  PlainMlp mlp = read_plain_mlp(config, "c_fc", "c_proj");
  attention.qkv_bias = attention.output_bias = mlp.bias = config.flag("use_bias", true);
  return standard_decoder(config, attention.max_context, norm, llama_layer(norm, attention, mlp));
}

}  // namespace plait::models
