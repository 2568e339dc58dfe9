// Rank 0's back end, which has the other ranks do whatever it does.
#pragma once
#include <optional>
#include <span>
#include <string>

#include "engine/load/model_set.h"
#include "engine/ranks/team.h"

namespace plait::engine {

// Has the others read the same models and open their devices, and makes `device` lead them. Its
// back end then takes only the programs of `models`, which must stay where they are. `baseline` is
// set if they are perplexity's, if only to "".
void take_lead(const Team& team, const ModelSet& models, const std::optional<std::string>& baseline,
               Device& device);

}  // namespace plait::engine
