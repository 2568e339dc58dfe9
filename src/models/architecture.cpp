#include "models/architecture.h"

namespace plait::models {

void run_without_indexer(Architecture& model, int budget) {
  if (budget >= model.hparams.max_context) return;
  model.hparams.max_context = budget;
  model.hparams.lacks_indexer = true;
}

ValueId record_hidden_states(Builder& b, const Architecture& model, std::vector<ValueId>& residuals,
                             const ImageTokens* images) {
  const ValueId embedded = b.scale(model.embed(b), model.embedding_scale);
  residuals = {images ? b.embed_images(embedded) : embedded};
  for (int index = 0; index < model.hparams.layers; ++index) {
    const ValueId x = model.layer(b, residuals.back(), Layer(model.layer_prefix, index));
    residuals.push_back(images && index < images->deepstack_layers ? b.add_deepstack(x, index) : x);
  }
  return model.final_norm ? model.final_norm(b, residuals.back()) : residuals.back();
}

}  // namespace plait::models
