// GPT-NeoX: layer norms, heads that rotate in part, and a two-layer network beside attention.
#include <fmt/core.h>

#include <cmath>

#include "models/decoder.h"
#include "models/rope.h"

namespace plait::models {
namespace {

struct NeoxBlock {
  program::Attention::Shape shape;
  program::Rope rope;
  bool attention_bias;
  bool parallel;  // The network reads the layer's input, not attention's result.
  int feed_forward_size;
  program::Activation activation;
  float epsilon;

  // One tensor holds each head's query, key and value in turn.
  ValueId project(Builder& b, ValueId x, const std::string& name, int part) const {
    const auto slice = [&](const char* suffix) {
      return program::Tensor{.name = name + suffix,
                             .first_row = part * shape.head_size,
                             .total_rows = 3 * b.width(x),
                             .interleave_rows = shape.head_size};
    };
    if (!attention_bias) return b.linear(x, b.width(x), slice(".weight"));
    return b.linear(x, b.width(x), slice(".weight"), slice(".bias"));
  }

  ValueId operator()(Builder& b, ValueId x, int layer) const {
    const std::string at = fmt::format("gpt_neox.layers.{}.", layer);
    const int width = b.width(x);

    ValueId h = layer_norm(b, x, at + "input_layernorm", epsilon);
    const ValueId q = project(b, h, at + "attention.query_key_value", 0);
    const ValueId k = project(b, h, at + "attention.query_key_value", 1);
    const ValueId v = project(b, h, at + "attention.query_key_value", 2);
    h = b.attention(q, k, v, shape, rope);
    const ValueId attended = b.add(linear(b, h, width, at + "attention.dense", attention_bias), x);

    h = layer_norm(b, parallel ? x : attended, at + "post_attention_layernorm", epsilon);
    h = b.activate(linear(b, h, feed_forward_size, at + "mlp.dense_h_to_4h", true), activation);
    return b.add(linear(b, h, width, at + "mlp.dense_4h_to_h", true), attended);
  }
};

}  // namespace

Decoder gpt_neox(const Config& stated) {
  const Config config = stated.with_defaults(R"({"partial_rotary_factor": 0.25})");
  const int width = config.integer("hidden_size", kHiddenRange);
  const int heads = config.integer("num_attention_heads", kHeadsRange);
  const int head_size = implied_head_size(config, "num_attention_heads", heads, width);
  RopeDialect dialect{.share_key = kRotatedShare};
  if (config.has("rotary_emb_base")) dialect.theta_key = "rotary_emb_base";
  if (config.has("rotary_pct")) dialect.share_key = "rotary_pct";
  const Positions positions =
      read_rope(config, kFullLayer, head_size,
                config.integer("max_position_embeddings", kContextRange, 2048), dialect);
  const Hyperparameters hparams{.vocabulary = config.integer("vocab_size", kVocabularyRange),
                                .max_context = positions.context,
                                .hidden_size = width,
                                .layers = config.integer("num_hidden_layers", kLayersRange)};
  const auto epsilon = static_cast<float>(config.number("layer_norm_eps", kEpsilonRange, 1e-5));
  const std::string embedding = "gpt_neox.embed_in.weight";
  return {
      .hparams = hparams,
      .embed = [=](Builder& b) { return b.embed_tokens({embedding}, hparams.vocabulary, width); },
      .layer = NeoxBlock{{heads, heads, head_size, static_cast<float>(1 / std::sqrt(head_size))},
                         positions.rope,
                         config.flag("attention_bias", true),
                         config.flag("use_parallel_residual", true),
                         config.integer("intermediate_size", kFeedForwardRange),
                         read_activation(config, "hidden_act", "gelu"),
                         epsilon},
      .final_norm =
          [=](Builder& b, ValueId x) {
            return layer_norm(b, x, "gpt_neox.final_layer_norm", epsilon);
          },
      .output_table = {config.flag("tie_word_embeddings", false) ? embedding : "embed_out.weight"}};
}

}  // namespace plait::models
