#include "api/model_choice.h"

namespace plait::api {

void ModelChoice::ask_for(std::string_view name, std::optional<bool> generates, bool needs_engine) {
  if (!lease_) lease_ = runtime_.request(name, {generates, needs_engine, keep_alive_, on_ready_});
  if (lease_->is_waiting()) throw ModelNotReady();
}

const ServedModels& ModelChoice::served(std::string_view name, std::optional<bool> generates) {
  ask_for(name, generates, /*needs_engine=*/true);
  return served_ ? *served_ : served_.emplace(lease_->engine(), lease_->name());
}

const ServedModel& ModelChoice::of_any_kind(std::string_view name) {
  return served(name, std::nullopt).of_any_kind(name);
}

engine::ModelStatus ModelChoice::describe(std::string_view name) {
  ask_for(name, std::nullopt, /*needs_engine=*/false);
  return lease_->status();
}

}  // namespace plait::api
