#include "api/model_choice.h"

namespace plait::api {

void ModelChoice::ask_for(std::string_view name, std::optional<bool> generates, bool needs_engine) {
  if (!lease_)
    lease_ = runtime_.request(name, {generates, needs_engine, keep_alive_, on_ready_, reranks_});
  if (lease_->is_waiting()) throw ModelNotReady();
}

const ServedModels& ModelChoice::served(std::string_view name, std::optional<bool> generates) {
  ask_for(name, generates, /*needs_engine=*/true);
  return served_ ? *served_ : served_.emplace(lease_->engine(), lease_->name());
}

// Among several models, the runtime has checked the name, and knows more spellings of it.
std::string_view ModelChoice::name_in_engine(std::string_view name) const {
  return runtime_.lone_engine() || served_->find(name) ? name : "";
}

const ServedModel& ModelChoice::generator(std::string_view name, GenerationConfig& config) {
  const ServedModels& models = served(name, true);
  const ServedModel& model = models.generator(name_in_engine(name));
  config.adapter = model.adapter;
  return model;
}

const ServedModel& ModelChoice::of_any_kind(std::string_view name) {
  const ServedModels& models = served(name, std::nullopt);
  return models.of_any_kind(name_in_engine(name));
}

engine::ModelStatus ModelChoice::describe(std::string_view name) {
  ask_for(name, std::nullopt, /*needs_engine=*/false);
  const std::vector<engine::ModelStatus> all = engine::with_adapters({lease_->status()});
  for (const engine::ModelStatus& each : all) {
    if (engine::is_name_of(name, each.name)) return each;
  }
  return all.front();
}

}  // namespace plait::api
