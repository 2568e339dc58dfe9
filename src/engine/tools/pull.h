// Brings a model from the hub to this machine, ready for a quick start, without loading it.
#pragma once
#include <string>

#include "engine/load/model_set.h"

namespace plait::engine {

// Downloads all that the models need, and keeps the converted copy that a start would.
// A model in a folder is left as it is.
void fetch_and_convert(const EngineConfig& config, const ModelSet& models);

// Does that at the quantization that `serve` would choose now. Gives the model's repository.
std::string pull_model(const EngineConfig& config);

}  // namespace plait::engine
