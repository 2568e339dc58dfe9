// What BERT and its descendants have in common.
#pragma once
#include "models/architecture.h"
#include "models/blocks/attention.h"

namespace plait::models {

// record_embedding_model() sets this key of a reranker's config.
inline constexpr std::string_view kReadsPairs = "_reads_pairs";

// Reads the sizes. The context is `max_position_embeddings`.
Hyperparameters read_encoder_sizes(const Config& config);

// Gives every head to every token of an input, both before and after it.
program::Attention::Shape read_encoder_heads(const Config& config);

// The sum of the tables for words, token types and positions, normalized.
struct EncoderEmbeddings {
  Hyperparameters hparams;
  LayerNorm norm;
  std::string prefix;   // It comes before "embeddings." in the tensors' names.
  int token_types = 0;  // 0 means that there is no such table.
  // The row of position 0. RoBERTa's table starts with rows for padding.
  std::optional<int> first_position;

  ValueId operator()(Builder& b) const;
};

// Whether a token's type may be other than 0, which it is only in the second text of a pair.
bool reads_token_types(const Config& config, int token_types);

// Records a projection that is never rounded to integers, as befits the last few of a head.
ValueId exact_linear(Builder& b, ValueId x, int width, const std::string& module, bool bias);

// Gives the classifier output(tanh(dense(x))), from the names of its two modules.
std::function<ValueId(Builder&, ValueId)> tanh_classifier(std::string dense, std::string output);

}  // namespace plait::models
