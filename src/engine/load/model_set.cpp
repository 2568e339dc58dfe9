#include "engine/load/model_set.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "engine/load/adapters.h"
#include "engine/load/drafting.h"
#include "engine/load/image_limits.h"
#include "engine/load/mtp_head.h"
#include "engine/load/served_model.h"
#include "engine/load/sliding_window.h"

namespace plait::engine {

ModelSet::ModelSet(ModelSpec served) {
  const ModelRole role = served.embedding ? ModelRole::embedder : ModelRole::generator;
  add(role, std::move(served));
}

void ModelSet::add(ModelRole role, ModelSpec model) {
  PLAIT_CHECK(find(role) == nullptr);
  model.role = role;
  // A drafter gets the generator's window, so that it keeps up with a sequence of any length.
  if (role == ModelRole::drafter) impose_window(served().window, model);
  models_.push_back(std::move(model));
}

ModelSpec* ModelSet::find(ModelRole role) {
  const auto found = std::ranges::find(models_, role, &ModelSpec::role);
  return found == models_.end() ? nullptr : &*found;
}

const ModelSpec* ModelSet::find(ModelRole role) const {
  const auto found = std::ranges::find(models_, role, &ModelSpec::role);
  return found == models_.end() ? nullptr : &*found;
}

ModelSet read_models(const EngineConfig& config, Purpose purpose) {
  ModelSet models(read_served_model(config));
  // The planner refuses the options below for an embedding model.
  if (models.served().role == ModelRole::embedder) return models;
  // A draft head has the generator recorded again, so the window comes after it.
  std::optional<ModelSpec> drafter;
  if (!config.additional_models.empty()) drafter = read_drafter(config, purpose, models.served());
  impose_window(find_imposed_window(config, models.served()), models.served());
  if (drafter) models.add(ModelRole::drafter, std::move(*drafter));
  if (config.speculative_mode == SpeculativeMode::mtp) add_mtp_head(models);
  attach_adapters(config, models);
  limit_images(config, models.served());
  if (!config.embedding_model.empty()) {
    ModelSpec embedder = read_model_spec(config.embedding_model, std::nullopt);
    if (!embedder.embedding) {
      fail("--embedding-model takes an embedding model or a reranker, and {} is neither.",
           config.embedding_model);
    }
    models.add(ModelRole::embedder, std::move(embedder));
  }
  return models;
}

ModelSet read_scored_models(const EngineConfig& config, const std::string& baseline) {
  EngineConfig for_text = config;
  for_text.text_only = config.mmproj.empty();
  ModelSet models(read_served_model(for_text));
  impose_window(find_imposed_window(config, models.served()), models.served());
  if (!baseline.empty()) {
    models.add(ModelRole::baseline, read_model_spec(baseline, Quantization::f32));
  }
  return models;
}

}  // namespace plait::engine
