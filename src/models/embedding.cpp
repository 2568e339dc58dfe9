#include "models/embedding.h"

#include <algorithm>
#include <utility>

#include "formats/embedding_settings.h"
#include "models/decoder.h"

namespace plait::models {
namespace {

Decoder describe_embedding_model(const Config& config) {
  if (config.text("model_type") == "bert") return bert(config);
  if (!config.flag("is_causal", true)) config.unsupported("is_causal", "true");
  refuse_if_true(config, "use_bidirectional_attention");
  refuse_if_true(config, "use_sliding_window");
  return qwen3(config);
}

}  // namespace

// Qwen3-Embedding's config.json is that of a model that generates text.
bool is_embedding_model(const formats::ModelFiles& files, const Config& config) {
  const std::string model_type = config.text("model_type", "");
  if (model_type != "qwen3") return model_type == "bert";
  return std::ranges::count(config.texts("architectures"), "Qwen3Model") > 0 ||
         formats::has_embedding_settings(files);
}

Model record_embedding_model(const Config& config) {
  Decoder model = describe_embedding_model(config);
  refuse_classifiers(config);
  model.hparams.family = config.text("model_type");

  Builder builder;
  ValueId stream = model.embed(builder);
  for (int layer = 0; layer < model.hparams.layers; ++layer) {
    stream = model.layer(builder, stream, layer);
  }
  builder.output(kHiddenStates, model.final_norm(builder, stream),
                 program::Output::Rows::every_token);
  return {std::move(model.hparams), std::move(builder).finish()};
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
