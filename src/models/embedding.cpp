#include "models/embedding.h"

#include <algorithm>
#include <utility>

#include "formats/embedding_settings.h"
#include "models/families/registry.h"

namespace plait::models {

bool is_embedding_model(const formats::ModelFiles& files, const Config& config) {
  if (!supports(config, Task::embedding)) return false;
  if (!supports(config, Task::generation)) return true;
  // Qwen3-Embedding has the config of a model that generates text. It is known by a class with no
  // lm_head, such as Qwen3Model, or by the files of sentence-transformers.
  const auto has_no_lm_head = [](const std::string& name) { return name.ends_with("Model"); };
  return std::ranges::any_of(config.texts("architectures"), has_no_lm_head) ||
         formats::has_embedding_settings(files);
}

Model record_embedding_model(const Config& config) {
  Architecture model = read_architecture(config, Task::embedding);
  Builder b;
  std::vector<ValueId> residuals;
  b.output(kHiddenStates, record_hidden_states(b, model, residuals),
           program::Output::Rows::every_token);
  return {std::move(model.hparams), std::move(b).finish()};
}

formats::Checkpoint tensors_for_embedding(formats::Checkpoint checkpoint) {
  for (auto& [name, tensor] : std::exchange(checkpoint.tensors, {})) {
    if (name.starts_with("cls.") || name.find("pooler.") != std::string::npos ||
        name.ends_with(".position_ids") || name == "lm_head.weight") {
      continue;
    }
    const std::string owner = name.substr(0, name.rfind('.') + 1);
    const std::string modern = name.ends_with(".gamma")  ? owner + "weight"
                               : name.ends_with(".beta") ? owner + "bias"
                                                         : name;
    checkpoint.tensors[modern] = std::move(tensor);
  }
  return checkpoint;
}

}  // namespace plait::models
