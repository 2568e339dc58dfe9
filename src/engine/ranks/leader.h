// Rank 0's back end, which has the other ranks do whatever it does.
#pragma once
#include <optional>
#include <span>
#include <string>

#include "engine/load/model_set.h"
#include "engine/ranks/process_group.h"

namespace plait::engine {

// Has the others read the same models and open their devices, and makes `device` lead them. Its
// back end then takes only the programs of `models`, which must stay where they are. For `plait
// perplexity`, `baseline` is set: to the model to compare with, or to "".
void take_lead(const ProcessGroup& group, const ModelSet& models,
               const std::optional<std::string>& baseline, Device& device);

}  // namespace plait::engine
