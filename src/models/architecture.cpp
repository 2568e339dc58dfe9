#include "models/architecture.h"

namespace plait::models {

ValueId record_hidden_states(Builder& b, const Architecture& model,
                             std::vector<ValueId>& residuals) {
  residuals = {b.scale(model.embed(b), model.embedding_scale)};
  for (int index = 0; index < model.hparams.layers; ++index) {
    residuals.push_back(model.layer(b, residuals.back(), Layer(model.layer_prefix, index)));
  }
  return model.final_norm ? model.final_norm(b, residuals.back()) : residuals.back();
}

}  // namespace plait::models
