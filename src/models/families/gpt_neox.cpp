// GPT-NeoX: LayerNorm, partial RoPE, and a two-layer MLP that runs in parallel with attention.
#include <fmt/core.h>

#include "models/blocks/attention.h"
#include "models/blocks/norms.h"
#include "models/families/registry.h"

namespace plait::models {
namespace {

struct NeoxLayer {
  program::Attention::Shape shape;
  program::Rope rope;
  bool attention_bias;
  bool parallel;  // The MLP reads the layer's input, not attention's result.
  int inner_size;
  program::Activation activation;
  LayerNorm norm;

  // One tensor interleaves each head's query, key and value.
  ValueId project(Builder& b, ValueId x, const Layer& layer, int part) const {
    const auto slice = [&](const char* suffix) {
      return program::Tensor{.name = layer / "attention.query_key_value" + suffix,
                             .first_row = part * shape.head_size,
                             .total_rows = 3 * b.width(x),
                             .interleave_rows = shape.head_size};
    };
    if (!attention_bias) return b.linear(x, b.width(x), slice(".weight"));
    return b.linear(x, b.width(x), slice(".weight"), slice(".bias"));
  }

  ValueId operator()(Builder& b, ValueId x, const Layer& layer) const {
    const int width = b.width(x);

    ValueId h = norm(b, x, layer / "input_layernorm");
    const ValueId q = project(b, h, layer, 0);
    const ValueId k = project(b, h, layer, 1);
    const ValueId v = project(b, h, layer, 2);
    h = b.attention(q, k, v, shape, rope);
    const ValueId attended =
        b.add(linear(b, h, width, layer / "attention.dense", attention_bias), x);

    h = norm(b, parallel ? x : attended, layer / "post_attention_layernorm");
    h = b.activate(linear(b, h, inner_size, layer / "mlp.dense_h_to_4h", true), activation);
    return b.add(linear(b, h, width, layer / "mlp.dense_4h_to_h", true), attended);
  }
};

}  // namespace

Architecture gpt_neox(const Config& stated) {
  const Config config = stated.with_defaults(R"({"partial_rotary_factor": 0.25})");
  const int width = config.integer("hidden_size", kHiddenRange);
  const int heads = config.integer("num_attention_heads", kHeadsRange);
  const int head_size = implied_head_size(config, "num_attention_heads", heads, width);
  // transformers would use it for RoPE alone, and not for the heads themselves.
  if (config.integer("head_dim", kHeadSizeRange, head_size) != head_size) {
    config.unsupported("head_dim", fmt::format("{}, the hidden size of each head", head_size));
  }
  // Only the configs made from GGUF and MLC's files have the usual names: see model_settings.cpp.
  RopeDialect dialect{.fraction_key = kRotaryFraction};
  if (config.has("rotary_emb_base")) dialect.theta_key = "rotary_emb_base";
  if (config.has("rotary_pct")) dialect.fraction_key = "rotary_pct";
  const Positions positions =
      read_rope(config, kFullLayer, head_size,
                config.integer("max_position_embeddings", kContextRange, 2048), dialect);
  const Hyperparameters hparams{.vocabulary = config.integer("vocab_size", kVocabularyRange),
                                .max_context = positions.context,
                                .hidden_size = width,
                                .layers = config.integer("num_hidden_layers", kLayersRange)};
  const LayerNorm norm = read_layer_norm(config, "layer_norm_eps", 1e-5);
  const std::string table = "gpt_neox.embed_in.weight";
  return {
      .hparams = hparams,
      .embed = [=](Builder& b) { return b.embed_tokens({table}, hparams.vocabulary, width); },
      .layer_prefix = "gpt_neox.layers.",
      .layer = NeoxLayer{{heads, heads, head_size, inverse_sqrt(head_size)},
                         positions.rope,
                         config.flag("attention_bias", true),
                         config.flag("use_parallel_residual", true),
                         config.integer("intermediate_size", kFeedForwardRange),
                         read_activation(config, "hidden_act", "gelu"),
                         norm},
      .final_norm = [=](Builder& b, ValueId x) { return norm(b, x, "gpt_neox.final_layer_norm"); },
      .lm_head = {config.flag("tie_word_embeddings", false) ? table : "embed_out.weight"}};
}

}  // namespace plait::models
