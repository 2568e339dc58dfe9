// Which of a runtime's options each of its models gets.
#pragma once
#include <string>
#include <string_view>
#include <vector>

#include "engine/load/model_spec.h"
#include "plait/runtime.h"

namespace plait::engine {

struct ModelOptions {
  std::string name;       // Requests and replies call it this.
  EngineConfig shared;    // What it gets of the runtime's options, with its own `model`.
  std::string overrides;  // They lack served_model_name.
  std::vector<std::string> adapters = {};  // Requests for these names go to this model too.

  EngineConfig config() const;  // It will do for a lone model, and for reading any.
  // Shared sizes are meant for models that generate, and a shared context is a ceiling.
  EngineConfig config_among_others(const ModelSpec& model) const;
};

bool has_one_model(const RuntimeConfig& config);

// Throws UsageError unless `model` is one of the config's.
void add_model_overrides(RuntimeConfig& config, std::string_view model, std::string_view overrides);

// Throws UsageError. Among several, --embedding-model is one more.
std::vector<ModelOptions> named_models(const RuntimeConfig& config);

// Gives the options for a model that is not the first.
EngineConfig without_first_models_options(EngineConfig config);

}  // namespace plait::engine
