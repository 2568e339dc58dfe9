// The models of one loaded engine, as requests may name them.
#pragma once
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "plait/engine.h"

namespace plait::engine {
class TextProcessor;
}

namespace plait::api {

struct ServedModel {
  const plait::engine::TextProcessor& processor() const;
  std::function<std::string(TokenId)> token_bytes() const {
    return [this](TokenId token) { return engine.token_bytes(token); };
  }
  bool generates() const { return plan.role == ModelRole::generator; }

  const Engine& engine;
  std::string name;  // Replies call it this.
  const MemoryPlan::Model& plan;
  int max_tokens;
  std::string adapter = {};  // It is as GenerationConfig::adapter.
};

// The engine must outlive it. Any thread may use it.
class ServedModels {
 public:
  ServedModels(const Engine& engine, std::string name);

  // The served model comes first, then its adapters, and then any --embedding-model.
  const std::vector<ServedModel>& all() const { return models_; }
  const ServedModel* find(std::string_view name) const;  // Gives null if none has that name.

  // These give the model that serves a request for `name`. The only one of its kind answers to any.
  const ServedModel& of_any_kind(std::string_view name) const;
  const ServedModel& generator(std::string_view name) const;
  const ServedModel& embedder(std::string_view /*name*/) const { return models_.back(); }

 private:
  std::vector<ServedModel> models_;
};

}  // namespace plait::api
