// What a family hands to the recorder: the model's sizes, and how to record each of its stages.
#pragma once
#include <functional>
#include <optional>

#include "formats/embedding_settings.h"
#include "models/blocks/norms.h"
#include "models/model.h"

namespace plait::models {

// What a family's multi-token prediction head is made of.
struct MtpLayer {
  RmsNorm norm;
  Block layer;  // It gets the index after the model's last layer.
};

struct Architecture {
  Hyperparameters hparams;
  std::function<ValueId(Builder&)> embed;
  float embedding_scale = 1;
  std::string layer_prefix;  // It comes before a layer's number in the names of its tensors.
  Block layer;  // It maps the residual stream that enters a layer to the one that leaves.
  std::function<ValueId(Builder&, ValueId)> final_norm;  // It is empty if there is none.
  program::Tensor lm_head;
  std::optional<program::Tensor> logit_gains;  // These two have a number for each token.
  std::optional<program::Tensor> logit_bias;
  float logit_scale = 1;
  float logit_cap = 0;  // 0 means that the logits are not soft-capped.
  std::optional<MtpLayer> mtp;
  // The head of the family's ...ForSequenceClassification, which scores a pooled hidden state.
  std::function<ValueId(Builder&, ValueId)> classifier;
  formats::Pooling classifier_pooling = formats::Pooling::first_token;
};

// Sparse attention has an indexer, which picks `budget` tokens for each query. It picks all of them
// in a text that is no longer, so a model runs exactly without it if the context ends there.
void run_without_indexer(Architecture& model, int budget);

// Records the model up to its final norm. `residuals` gets the input of each layer, and then the
// output of the last.
ValueId record_hidden_states(Builder& b, const Architecture& model, std::vector<ValueId>& residuals,
                             const ImageTokens* images = nullptr);

}  // namespace plait::models
