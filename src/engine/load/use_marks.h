// Tells `plait rm` which repositories an engine needs.
#pragma once
#include <vector>

#include "engine/load/model_set.h"
#include "formats/hub/use_mark.h"

namespace plait::engine {

// Marks those of all the models, and of their adapters.
std::vector<formats::hub::UseMark> mark_as_used(const ModelSet& models);

}  // namespace plait::engine
