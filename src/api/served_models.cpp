#include "api/served_models.h"

#include <utility>

#include "engine/core.h"
#include "engine/runtime/runtime.h"

namespace plait::api {

const engine::TextProcessor& ServedModel::processor() const {
  const plait::engine::Core& core = plait::engine::Core::of(engine);
  return generates() ? core.processor() : core.embedder().processor();
}

ServedModels::ServedModels(const Engine& engine, std::string name) {
  const MemoryPlan& plan = engine.memory_plan();
  const MemoryPlan::Model* generator = plan.find(ModelRole::generator);
  const MemoryPlan::Model* embedder = plan.find(ModelRole::embedder);
  models_.push_back({engine, std::move(name), generator ? *generator : *embedder,
                     plan.max_single_sequence_length});
  if (generator && embedder) {
    models_.push_back({engine, embedder->name, *embedder, plan.max_embedding_input});
  }
}

const ServedModel* ServedModels::find(std::string_view name) const {
  for (const ServedModel& model : models_) {
    if (engine::is_name_of(name, model.name)) return &model;
  }
  return nullptr;
}

const ServedModel& ServedModels::of_any_kind(std::string_view name) const {
  const ServedModel* named = find(name);
  return named ? *named : generator(name);
}

}  // namespace plait::api
