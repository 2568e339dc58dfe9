// Checks whether a constraint can be enforced, which does not depend on the model.
#pragma once
#include "plait/request.h"

namespace plait::grammar {

// Throws the RequestError that the engine would, which names the keyword at fault.
void check(const Constraint& constraint);

}  // namespace plait::grammar
