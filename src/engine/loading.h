// Brings a model's weights into a back end.
#pragma once
#include <memory>

#include "engine/model_spec.h"

namespace plait::engine {

// Downloads the weights if need be, and shows progress.
std::shared_ptr<const backend::Weights> load_weights(const ModelSpec& model,
                                                     backend::Backend& backend);

}  // namespace plait::engine
