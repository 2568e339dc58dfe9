#include "models/draft_heads/mtp.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "models/families/registry.h"
#include "program/compile.h"

namespace plait::models {
namespace {

std::shared_ptr<const formats::StoredTensor> find_in_head(const formats::Checkpoint& model,
                                                          const std::string& name) {
  for (const char* prefix : {"", "model.", "language_model.", "model.language_model."}) {
    const auto found = model.tensors.find(prefix + name);
    if (found != model.tensors.end()) return found->second;
  }
  return nullptr;
}

}  // namespace

std::optional<Model> record_mtp_head(const Config& config) {
  const Architecture model = read_architecture(config, Task::generation);
  if (!model.mtp) return std::nullopt;
  const RmsNorm& norm = model.mtp->norm;
  Hyperparameters hparams = model.hparams;
  Layer layer("mtp.layers.", 0);
  layer.index = std::exchange(hparams.layers, 1);

  Builder b;
  const ValueId token =
      norm(b, b.scale(model.embed(b), model.embedding_scale), "mtp.pre_fc_norm_embedding");
  const ValueId hidden = norm(b, b.input(hparams.hidden_size), "mtp.pre_fc_norm_hidden");
  ValueId x = linear(b, b.concatenate(token, hidden), hparams.hidden_size, "mtp.fc", false);
  x = norm(b, model.mtp->layer(b, x, layer), "mtp.norm");
  const ValueId logits = b.unembed(x, hparams.vocabulary, model.lm_head);
  b.output(program::kLogits, b.scale(logits, model.logit_scale, model.logit_cap));
  b.output(kFeatures, x);
  return Model{std::move(hparams), std::move(b).finish()};
}

// They are what the lm_head reads.
void add_mtp_features(program::Program& program) {
  std::vector<program::Op>& ops = program.body.ops;
  for (program::Op& op : std::exchange(program.output_stage.ops, {})) ops.push_back(std::move(op));
  const auto lm_head = std::find_if(ops.rbegin(), ops.rend(), [](const program::Op& op) {
    return std::holds_alternative<program::MatMul>(op);
  });
  PLAIT_CHECK(lm_head != ops.rend());
  program.outputs.push_back({std::string(kFeatures), std::get<program::MatMul>(*lm_head).in,
                             program::Output::Rows::every_token});
  for (program::Value& value : program.values) value.body_offset = value.output_offset = -1;
  program::split_output_stage(program);
  program::assign_buffers(program);
}

bool marks_mtp_head(std::string_view tensor) {
  return tensor.find("mtp.fc.") != tensor.npos || tensor.find(".eh_proj.") != tensor.npos;
}

formats::Checkpoint tensors_for_mtp_head(const formats::Checkpoint& model,
                                         const program::Program& head) {
  formats::Checkpoint own{.name = model.name, .is_gguf = model.is_gguf};
  for (const program::Weight& weight : head.weights) {
    if (weight.is_borrowed) continue;
    const std::string& name = weight.tensor.name;
    const bool is_table = weight.role == program::Weight::Role::vocabulary;
    if (auto tensor = is_table ? model.find(name) : find_in_head(model, name)) {
      own.tensors[name] = std::move(tensor);
    }
  }
  return own;
}

}  // namespace plait::models
