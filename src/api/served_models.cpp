#include "api/served_models.h"

#include <utility>

namespace plait::api {

ServedModels::ServedModels(const Engine& engine, std::string name) {
  const MemoryPlan& plan = engine.memory_plan();
  const MemoryPlan::Model* generator = plan.find(ModelRole::generator);
  const MemoryPlan::Model* embedder = plan.find(ModelRole::embedder);
  const std::time_t now = std::time(nullptr);
  models_.push_back({engine, std::move(name), generator ? *generator : *embedder,
                     plan.max_single_sequence_length, now});
  if (generator && embedder) {
    models_.push_back({engine, embedder->name, *embedder, plan.max_embedding_input, now});
  }
}

const ServedModel* ServedModels::find(std::string_view name) const {
  for (const ServedModel& model : models_) {
    // A folder's name may end in a slash, which a URL's path has lost.
    if (model.name == name || model.name == std::string(name) + '/') return &model;
  }
  return nullptr;
}

}  // namespace plait::api
