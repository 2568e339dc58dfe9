// BERT: an encoder with learned positions, whose blocks normalize after each residual sum.
#include <fmt/core.h>

#include <cmath>

#include "models/decoder.h"

namespace plait::models {
namespace {

struct BertBlock {
  program::Attention::Shape shape;
  int feed_forward_size;
  program::Activation activation;
  float epsilon;

  ValueId operator()(Builder& b, ValueId x, int layer) const {
    const std::string at = fmt::format("bert.encoder.layer.{}.", layer);
    const int width = b.width(x);
    const auto join = [&](ValueId branch, ValueId stream, const std::string& name) {
      const ValueId sum = b.add(linear(b, branch, width, name + ".dense", true), stream);
      return layer_norm(b, sum, name + ".LayerNorm", epsilon);
    };

    const ValueId q = linear(b, x, width, at + "attention.self.query", true);
    const ValueId k = linear(b, x, width, at + "attention.self.key", true);
    const ValueId v = linear(b, x, width, at + "attention.self.value", true);
    x = join(b.attention(q, k, v, shape), x, at + "attention.output");

    const ValueId inner = linear(b, x, feed_forward_size, at + "intermediate.dense", true);
    return join(b.activate(inner, activation), x, at + "output");
  }
};

}  // namespace

Decoder bert(const Config& config) {
  refuse_if_true(config, "is_decoder");
  refuse_if_true(config, "add_cross_attention");
  if (config.text("position_embedding_type", "absolute") != "absolute") {
    config.unsupported("position_embedding_type", "absolute");
  }
  const Hyperparameters hparams{
      .vocabulary = config.integer("vocab_size", kVocabularyRange),
      .max_context = config.integer("max_position_embeddings", kContextRange, 512),
      .hidden_size = config.integer("hidden_size", kHiddenRange),
      .layers = config.integer("num_hidden_layers", kLayersRange),
      .is_encoder = true};
  const int width = hparams.hidden_size;
  const int types = config.integer("type_vocab_size", kVocabularyRange, 2);
  const int heads = config.integer("num_attention_heads", kHeadsRange);
  const int head_size = implied_head_size(config, "num_attention_heads", heads, width);
  const auto epsilon = static_cast<float>(config.number("layer_norm_eps", kEpsilonRange, 1e-12));

  const auto embed = [=](Builder& b) {
    const std::string at = "bert.embeddings.";
    ValueId x = b.embed_tokens({at + "word_embeddings.weight"}, hparams.vocabulary, width);
    // Only the second text of a pair has another type.
    x = b.add(x, b.embed_row({at + "token_type_embeddings.weight"}, types, width, 0));
    x = b.add(x,
              b.embed_positions({at + "position_embeddings.weight"}, hparams.max_context, width));
    return layer_norm(b, x, at + "LayerNorm", epsilon);
  };
  return {.hparams = hparams,
          .embed = embed,
          .layer = BertBlock{{.heads = heads,
                              .kv_heads = heads,
                              .head_size = head_size,
                              .scale = static_cast<float>(1 / std::sqrt(head_size)),
                              .causal = false},
                             config.integer("intermediate_size", kFeedForwardRange),
                             read_activation(config, "hidden_act", "gelu"),
                             epsilon},
          .final_norm = [](Builder& /*b*/, ValueId x) { return x; }};
}

}  // namespace plait::models
