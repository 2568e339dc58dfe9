// The models of one engine, each in its role.
#pragma once
#include <string>
#include <vector>

#include "engine/load/model_spec.h"
#include "plait/config.h"
#include "plait/memory_plan.h"

namespace plait::engine {

class ModelSet {
 public:
  ModelSet() = default;  // An empty set has no served().

  // `served` is the model that the user named: the generator, or else the embedder.
  explicit ModelSet(ModelSpec served);

  // The role must be vacant. References to the other models do not survive the call.
  void add(ModelRole role, ModelSpec model);

  ModelSpec& served() { return models_.front(); }
  const ModelSpec& served() const { return models_.front(); }

  // These return null if the role is vacant.
  ModelSpec* find(ModelRole role);
  const ModelSpec* find(ModelRole role) const;

  auto begin() { return models_.begin(); }
  auto end() { return models_.end(); }
  auto begin() const { return models_.begin(); }
  auto end() const { return models_.end(); }

 private:
  std::vector<ModelSpec> models_;
};

// Reads every model that the options name. For a plan, it downloads no weights.
ModelSet read_models(const EngineConfig& config, Purpose purpose);

// Reads the served model and, unless `baseline` is empty, the model that it names, at f32.
ModelSet read_scored_models(const EngineConfig& config, const std::string& baseline);

}  // namespace plait::engine
