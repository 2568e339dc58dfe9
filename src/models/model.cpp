#include "models/model.h"

#include "models/families/registry.h"

namespace plait::models {
namespace {

void let_images_attend(ImageTokens::BothWays where, program::Program& program) {
  using enum ImageTokens::BothWays;
  for (program::Op& op : program.body.ops) {
    auto* attention = std::get_if<program::Attention>(&op);
    if (attention == nullptr) continue;
    program::Attention::Shape& shape = attention->shape;
    shape.sees_whole_images = where == in_sliding_layers ? shape.window.size > 0 : where != nowhere;
    shape.images_pass_window = where == past_windows && shape.window.size > 0;
  }
}

}  // namespace

Model record(const Config& config, const HiddenStateHook& hook, const ImageTokens* images) {
  Architecture model = read_architecture(config, Task::generation);
  Builder b;
  std::vector<ValueId> residuals;
  const ValueId hidden = record_hidden_states(b, model, residuals, images);
  ValueId logits = b.unembed(hidden, model.hparams.vocabulary, model.lm_head);
  if (model.logit_gains || model.logit_bias) {
    logits = b.affine(logits, model.logit_gains, model.logit_bias);
  }
  b.output(program::kLogits, b.scale(logits, model.logit_scale, model.logit_cap));
  if (hook) b.output(kFeatures, hook(b, residuals, hidden), program::Output::Rows::every_token);
  Model recorded{std::move(model.hparams), std::move(b).finish()};
  if (images) let_images_attend(images->both_ways, recorded.program);
  return recorded;
}

}  // namespace plait::models
