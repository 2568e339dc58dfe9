#include "api/served_models.h"

#include <fmt/ranges.h>

#include <utility>

#include "api/field.h"
#include "engine/core.h"
#include "engine/runtime/runtime.h"

namespace plait::api {

const engine::TextProcessor& ServedModel::processor() const {
  const plait::engine::Core& core = plait::engine::Core::of(engine);
  return generates() ? core.processor(adapter) : core.embedder().processor();
}

ServedModels::ServedModels(const Engine& engine, std::string name) {
  const MemoryPlan& plan = engine.memory_plan();
  const MemoryPlan::Model* generator = plan.find(ModelRole::generator);
  const MemoryPlan::Model* embedder = plan.find(ModelRole::embedder);
  models_.push_back({engine, std::move(name), generator ? *generator : *embedder,
                     plan.max_single_sequence_length});
  for (const std::string& adapter : engine::Core::of(engine).adapter_names()) {
    models_.push_back({engine, adapter, *generator, plan.max_single_sequence_length, adapter});
  }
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

// A misspelt adapter must not get the base model's answer.
const ServedModel& ServedModels::generator(std::string_view name) const {
  if (const ServedModel* named = find(name); named && named->generates()) return *named;
  const ServedModel& base = models_.front();
  const std::vector<std::string>& adapters = engine::Core::of(base.engine).adapter_names();
  if (name.empty() || adapters.empty()) return base;
  throw RequestError("model",
                     fmt::format("The model {} was not found. Name {}, or one of its adapters: {}.",
                                 excerpt(name), base.name, fmt::join(adapters, ", ")),
                     engine::kModelNotFound);
}

const ServedModel& ServedModels::of_any_kind(std::string_view name) const {
  const ServedModel* named = find(name);
  return named ? *named : generator(name);
}

}  // namespace plait::api
