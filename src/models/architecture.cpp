#include "models/architecture.h"

namespace plait::models {

void run_without_indexer(Architecture& model, int budget) {
  if (budget >= model.hparams.max_context) return;
  model.hparams.max_context = budget;
  model.hparams.lacks_indexer = true;
}

ValueId record_hidden_states(Builder& b, const Architecture& model,
                             std::vector<ValueId>& residuals) {
  residuals = {b.scale(model.embed(b), model.embedding_scale)};
  for (int index = 0; index < model.hparams.layers; ++index) {
    residuals.push_back(model.layer(b, residuals.back(), Layer(model.layer_prefix, index)));
  }
  return model.final_norm ? model.final_norm(b, residuals.back()) : residuals.back();
}

}  // namespace plait::models
