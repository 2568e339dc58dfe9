#include "models/blocks/encoder.h"

namespace plait::models {
namespace {

ValueId embed_token_types(Builder& b, const program::Tensor& table, int types,
                          const Hyperparameters& hparams) {
  const int width = hparams.hidden_size;
  const ValueId first = b.embed_row(table, types, width, 0);
  if (!hparams.reads_token_types) return first;
  // The type is 0 or 1, so this picks one of the two rows exactly.
  const ValueId type = b.gather(b.input(1), std::vector(width, 0));
  return b.add(b.subtract(first, b.multiply(first, type)),
               b.multiply(b.embed_row(table, types, width, 1), type));
}

}  // namespace

Hyperparameters read_encoder_sizes(const Config& config) {
  return {.vocabulary = config.integer("vocab_size", kVocabularyRange),
          .max_context = config.integer("max_position_embeddings", kContextRange, 512),
          .hidden_size = config.integer("hidden_size", kHiddenRange),
          .layers = config.integer("num_hidden_layers", kLayersRange),
          .is_encoder = true};
}

program::Attention::Shape read_encoder_heads(const Config& config) {
  const int heads = config.integer("num_attention_heads", kHeadsRange);
  const int size = implied_head_size(config, "num_attention_heads", heads,
                                     config.integer("hidden_size", kHiddenRange));
  return {.heads = heads,
          .kv_heads = heads,
          .head_size = size,
          .scale = inverse_sqrt(size),
          .causal = false};
}

ValueId EncoderEmbeddings::operator()(Builder& b) const {
  const std::string at = prefix + "embeddings.";
  const int width = hparams.hidden_size;
  ValueId x = b.embed_tokens({at + "word_embeddings.weight"}, hparams.vocabulary, width);
  if (token_types > 0) {
    x = b.add(x, embed_token_types(b, {at + "token_type_embeddings.weight"}, token_types, hparams));
  }
  if (first_position) {
    program::Tensor table{.name = at + "position_embeddings.weight", .first_row = *first_position};
    if (table.first_row > 0) table.total_rows = table.first_row + hparams.max_context;
    x = b.add(x, b.embed_positions(table, hparams.max_context, width));
  }
  return norm(b, x, at + "LayerNorm");
}

bool reads_token_types(const Config& config, int token_types) {
  return token_types > 1 && config.flag(kReadsPairs, false);
}

ValueId exact_linear(Builder& b, ValueId x, int width, const std::string& module, bool bias) {
  return b.linear(x, width, {.name = module + ".weight", .stays_float = true},
                  bias ? std::optional(program::Tensor{module + ".bias"}) : std::nullopt);
}

std::function<ValueId(Builder&, ValueId)> tanh_classifier(std::string dense, std::string output) {
  return [dense = std::move(dense), output = std::move(output)](Builder& b, ValueId x) {
    x = b.activate(exact_linear(b, x, b.width(x), dense, true), program::Activation::tanh);
    return exact_linear(b, x, 1, output, true);
  };
}

}  // namespace plait::models
