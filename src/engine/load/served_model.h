// The model that a config names, with its adapter.
#pragma once
#include "engine/load/model_spec.h"

namespace plait::engine {

// With --lora, this downloads the adapter if need be, and the spec's tensors have it merged in.
ModelSpec read_served_model(const EngineConfig& config);

// For perplexity: that model and, unless `baseline` is empty, the one that it names, at f32.
std::vector<ModelSpec> read_scored_models(const EngineConfig& config, const std::string& baseline);

}  // namespace plait::engine
