// BERT: an encoder with learned positions, whose layers normalize after each residual sum. RoBERTa
// and XLM-RoBERTa count positions from after the padding token's id. MPNet does too, and adds to
// each score a term for the distance between the tokens.
#include <algorithm>
#include <cstdlib>

#include "models/blocks/encoder.h"
#include "models/families/registry.h"

namespace plait::models {
namespace {

// Attention records the heads and their output projection.
Block bert_layer(const Config& config, const LayerNorm& norm, const Block& attention,
                 const char* attention_norm) {
  const int inner_size = config.integer("intermediate_size", kFeedForwardRange);
  const program::Activation activation = read_activation(config, "hidden_act", "gelu");
  return [=](Builder& b, ValueId x, const Layer& layer) {
    x = norm(b, b.add(attention(b, x, layer), x), layer / attention_norm);

    ValueId h =
        b.activate(linear(b, x, inner_size, layer / "intermediate.dense", true), activation);
    h = linear(b, h, b.width(x), layer / "output.dense", true);
    return norm(b, b.add(h, x), layer / "output.LayerNorm");
  };
}

Hyperparameters read_sizes_after_padding(const Config& config, int first_position) {
  Hyperparameters hparams = read_encoder_sizes(config);
  hparams.max_context -= first_position;
  if (hparams.max_context > 0) return hparams;
  config.refuse("max_position_embeddings", "leaves no position after that of the padding");
}

Architecture bert_with(const Config& config, const std::string& prefix, int first_position) {
  refuse_if_true(config, "is_decoder");
  refuse_if_true(config, "add_cross_attention");
  if (config.text("position_embedding_type", "absolute") != "absolute") {
    config.unsupported("position_embedding_type", "absolute");
  }
  const int types = config.integer("type_vocab_size", kVocabularyRange, 2);
  Hyperparameters hparams = read_sizes_after_padding(config, first_position);
  hparams.reads_token_types = reads_token_types(config, types);
  const LayerNorm norm = read_layer_norm(config, "layer_norm_eps", 1e-12);

  const auto attention = [shape = read_encoder_heads(config)](Builder& b, ValueId x,
                                                              const Layer& layer) {
    const int width = b.width(x);
    const ValueId q = linear(b, x, width, layer / "attention.self.query", true);
    const ValueId k = linear(b, x, width, layer / "attention.self.key", true);
    const ValueId v = linear(b, x, width, layer / "attention.self.value", true);
    return linear(b, b.attention(q, k, v, shape), width, layer / "attention.output.dense", true);
  };
  return {.hparams = hparams,
          .embed = EncoderEmbeddings{hparams, norm, prefix, types, first_position},
          .layer_prefix = prefix + "encoder.layer.",
          .layer = bert_layer(config, norm, attention, "attention.output.LayerNorm")};
}

// T5's buckets, for offsets from -128 to 128. Each side has one for each of the first 8 distances,
// and 8 more that grow by the root of 2.
program::PositionBias mpnet_buckets() {
  constexpr int kBounds[] = {1, 2, 3, 4, 5, 6, 7, 8, 12, 16, 23, 32, 46, 64, 91};
  program::PositionBias bias;
  for (int offset = -128; offset <= 128; ++offset) {
    const auto bucket = std::ranges::upper_bound(kBounds, std::abs(offset)) - std::begin(kBounds);
    bias.buckets.push_back(static_cast<int>(bucket) + (offset > 0 ? 16 : 0));
  }
  return bias;
}

}  // namespace

Architecture bert(const Config& config) {
  Architecture model = bert_with(config, "bert.", 0);
  model.classifier = tanh_classifier("bert.pooler.dense", "classifier");
  return model;
}

Architecture roberta(const Config& config) {
  const int padding = config.integer("pad_token_id", {0, kContextRange.max}, 1);
  Architecture model = bert_with(config, "roberta.", padding + 1);
  model.classifier = tanh_classifier("classifier.dense", "classifier.out_proj");
  return model;
}

Architecture mpnet(const Config& config) {
  constexpr int kFirstPosition = 2;
  const Hyperparameters hparams = read_sizes_after_padding(config, kFirstPosition);
  const LayerNorm norm = read_layer_norm(config, "layer_norm_eps", 1e-12);
  // The table may have more rows, but transformers uses the first 32.
  const program::Tensor table{
      .name = "mpnet.encoder.relative_attention_bias.weight",
      .table_rows = config.integer("relative_attention_num_buckets", {32, 1024}, 32)};

  const auto attention = [=, shape = read_encoder_heads(config)](Builder& b, ValueId x,
                                                                 const Layer& layer) {
    const int width = b.width(x);
    const ValueId q = linear(b, x, width, layer / "attention.attn.q", true);
    const ValueId k = linear(b, x, width, layer / "attention.attn.k", true);
    const ValueId v = linear(b, x, width, layer / "attention.attn.v", true);
    const ValueId heads = b.biased_attention(q, k, v, shape, mpnet_buckets(), table);
    return linear(b, heads, width, layer / "attention.attn.o", true);
  };
  return {.hparams = hparams,
          .embed = EncoderEmbeddings{hparams, norm, "mpnet.", 0, kFirstPosition},
          .layer_prefix = "mpnet.encoder.layer.",
          .layer = bert_layer(config, norm, attention, "attention.LayerNorm"),
          .classifier = tanh_classifier("classifier.dense", "classifier.out_proj")};
}

}  // namespace plait::models
