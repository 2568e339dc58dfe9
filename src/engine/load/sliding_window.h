// The sliding window with attention sinks that the options, or an MLC folder, impose on a model.
#pragma once
#include <optional>

#include "engine/load/model_spec.h"

namespace plait::engine {

// Throws a UsageError if the sink tokens would fill the window.
std::optional<ImposedWindow> find_imposed_window(const EngineConfig& config,
                                                 const ModelSpec& model);

// Does nothing without a window. It also lengthens the context, where the positions allow that.
void impose_window(const std::optional<ImposedWindow>& window, ModelSpec& model);

}  // namespace plait::engine
