// The error for a model that does not fit.
#pragma once
#include <span>

#include "engine/plan/planner.h"

namespace plait::engine {

// Throws an Error with the breakdown of `memory`, and the options that could bring the place
// `too_small` within its budget.
[[noreturn]] void refuse_plan(const EngineConfig& config, const ModelSpec& served,
                              std::span<const Place> places, const MemoryPlan& memory,
                              size_t too_small);

}  // namespace plait::engine
