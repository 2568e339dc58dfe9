// ChatGLM2, ChatGLM3 and GLM-4: Llama with stacked projections, and RoPE on neighbouring dimensions
// of half of each head. `glm` is the same model under transformers' names.
#include <fmt/core.h>

#include "models/families/llama.h"

namespace plait::models {
namespace {

constexpr RopeDialect kGlmRope{.fraction_key = kRotaryFraction, .interleaved = true};

Config with_chatglm_names(const Config& stated) {
  // These concern only the range of half floats, or nothing reads them.
  for (const char* key :
       {"apply_query_key_layer_scaling", "fp32_residual_connection", "original_rope"}) {
    stated.ignore(key);
  }
  for (const char* key : {"rmsnorm", "post_layer_norm"}) {
    if (!stated.flag(key, true)) stated.unsupported(key, "true");
  }
  if (stated.integer("quantization_bit", {0, 8}, 0) != 0)
    stated.unsupported("quantization_bit", "0");
  const double ratio = stated.number("rope_ratio", {1, 1e9}, 1);
  // The key has another meaning in ChatGLM2's code.
  if (ratio != 1 && stated.text("_name_or_path", "").find("chatglm2") != std::string::npos) {
    stated.unsupported("rope_ratio", "1 in ChatGLM2");
  }
  const int heads = stated.integer("num_attention_heads", kHeadsRange);
  const int groups = stated.integer("multi_query_group_num", kHeadsRange, 1);
  const Config own = stated.with_values(fmt::format(
      R"({{"rope_theta": {}, "partial_rotary_factor": 0.5, "num_key_value_heads": {},
           "vocab_size": {}, "tie_word_embeddings": false}})",
      10000 * ratio, stated.flag("multi_query_attention", false) ? groups : heads,
      stated.integer(stated.either("padded_vocab_size", "vocab_size"), kVocabularyRange)));
  return with_usual_names(own, {{"head_dim", "kv_channels", kHeadSizeRange},
                                {"max_position_embeddings", "seq_length", kContextRange},
                                {"num_hidden_layers", "num_layers", kLayersRange}});
}

}  // namespace

Architecture chatglm(const Config& stated) {
  const Config config = with_chatglm_names(stated);
  const RmsNorm norm{static_cast<float>(config.number("layernorm_epsilon", kEpsilonRange, 1e-5))};
  const GatedMlp mlp{.inner_size = config.integer("ffn_hidden_size", kFeedForwardRange),
                     .activation = program::Activation::silu,
                     .bias = config.flag("add_bias_linear", false),
                     .names = {"dense_h_to_4h", "dense_h_to_4h", "dense_4h_to_h"}};
  Attention attention = read_attention(config, kGlmRope);
  attention.qkv_bias = config.flag("add_qkv_bias", false) || mlp.bias;
  attention.output_bias = mlp.bias;
  attention.module = "self_attention";
  attention.stacked_name = "query_key_value";
  attention.output_name = "dense";
  return standard_decoder(config, attention.max_context, norm, llama_layer(norm, attention, mlp),
                          {"transformer.embedding.word_embeddings", "transformer.encoder.layers.",
                           "transformer.encoder.final_layernorm", "transformer.output_layer"});
}

Architecture glm(const Config& stated) {
  const Config config = stated.with_defaults(R"({
      "max_position_embeddings": 131072, "num_key_value_heads": 2, "head_dim": 128,
      "rms_norm_eps": 1.5625e-7, "partial_rotary_factor": 0.5})");
  Attention attention = read_attention(config, kGlmRope);
  attention.qkv_bias = config.flag("attention_bias", true);
  GatedMlp mlp = read_gated_mlp(config);
  mlp.names.gate = mlp.names.up = "gate_up_proj";
  return llama_like(config, attention, mlp);
}

}  // namespace plait::models
