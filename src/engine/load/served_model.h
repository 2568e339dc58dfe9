// The model that a config names, with its adapter and its vision tower.
#pragma once
#include "engine/load/model_spec.h"

namespace plait::engine {

// With --lora, this downloads the adapter if need be, and the spec's tensors have it merged in.
ModelSpec read_served_model(const EngineConfig& config);

}  // namespace plait::engine
