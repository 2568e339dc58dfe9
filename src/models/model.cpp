#include "models/model.h"

#include "models/families/registry.h"

namespace plait::models {

Model record(const Config& config, const HiddenStateHook& hook) {
  Architecture model = read_architecture(config, Task::generation);
  Builder b;
  std::vector<ValueId> residuals;
  const ValueId hidden = record_hidden_states(b, model, residuals);
  ValueId logits = b.unembed(hidden, model.hparams.vocabulary, model.lm_head);
  if (model.logit_gains || model.logit_bias) {
    logits = b.affine(logits, model.logit_gains, model.logit_bias);
  }
  b.output(program::kLogits, b.scale(logits, model.logit_scale, model.logit_cap));
  if (hook) b.output(kFeatures, hook(b, residuals, hidden), program::Output::Rows::every_token);
  return {std::move(model.hparams), std::move(b).finish()};
}

}  // namespace plait::models
