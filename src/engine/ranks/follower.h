// The main loop of every rank but rank 0.
#pragma once
#include "engine/ranks/process_group.h"

namespace plait::engine {

// Serves rank 0's RPCs until it says to stop. Throws if a rank is lost, or a step fails.
void follow(const ProcessGroup& group);

}  // namespace plait::engine
