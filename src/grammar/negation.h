// Turns `not` into a choice, by De Morgan's laws.
#pragma once
#include <vector>

#include "grammar/schema_logic.h"

namespace plait::grammar {

// Gives schemas of which each is enough to fail `negated`, the simplest first. It need not give all
// ways: a grammar derives only valid values, but not every one. `context` is what else is asked of
// the value, whose keys are those worth trying.
std::vector<const Json*> ways_to_fail(SchemaLogic& logic, const Json& negated,
                                      const Shape& context);

}  // namespace plait::grammar
