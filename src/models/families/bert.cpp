// BERT: an encoder with learned positions, whose layers normalize after each residual sum.
#include "models/blocks/attention.h"
#include "models/blocks/norms.h"
#include "models/families/registry.h"

namespace plait::models {
namespace {

struct BertLayer {
  program::Attention::Shape shape;
  int inner_size;
  program::Activation activation;
  LayerNorm norm;

  ValueId operator()(Builder& b, ValueId x, const Layer& layer) const {
    const int width = b.width(x);
    const auto add_and_norm = [&](ValueId branch, ValueId residual, const std::string& module) {
      const ValueId sum = b.add(linear(b, branch, width, module + ".dense", true), residual);
      return norm(b, sum, module + ".LayerNorm");
    };

    const ValueId q = linear(b, x, width, layer / "attention.self.query", true);
    const ValueId k = linear(b, x, width, layer / "attention.self.key", true);
    const ValueId v = linear(b, x, width, layer / "attention.self.value", true);
    x = add_and_norm(b.attention(q, k, v, shape), x, layer / "attention.output");

    const ValueId inner = linear(b, x, inner_size, layer / "intermediate.dense", true);
    return add_and_norm(b.activate(inner, activation), x, layer / "output");
  }
};

}  // namespace

Architecture bert(const Config& config) {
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
  const LayerNorm norm = read_layer_norm(config, "layer_norm_eps", 1e-12);

  const auto embed = [=](Builder& b) {
    const std::string at = "bert.embeddings.";
    ValueId x = b.embed_tokens({at + "word_embeddings.weight"}, hparams.vocabulary, width);
    // Only the second text of a pair has another token type than 0.
    x = b.add(x, b.embed_row({at + "token_type_embeddings.weight"}, types, width, 0));
    x = b.add(x,
              b.embed_positions({at + "position_embeddings.weight"}, hparams.max_context, width));
    return norm(b, x, at + "LayerNorm");
  };
  return {.hparams = hparams,
          .embed = embed,
          .layer_prefix = "bert.encoder.layer.",
          .layer = BertLayer{{.heads = heads,
                              .kv_heads = heads,
                              .head_size = head_size,
                              .scale = inverse_sqrt(head_size),
                              .causal = false},
                             config.integer("intermediate_size", kFeedForwardRange),
                             read_activation(config, "hidden_act", "gelu"),
                             norm}};
}

}  // namespace plait::models
