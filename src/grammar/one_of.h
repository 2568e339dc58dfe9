// A grammar can enforce oneOf only as anyOf, so no value may meet two of its branches.
#pragma once
#include <span>

#include "grammar/schema_logic.h"

namespace plait::grammar {

// `chosen` has what the grammar takes for each branch. Throws an Error that names two branches,
// unless it can prove that they all exclude each other.
void check_branches_exclusive(SchemaLogic& logic, const Shape::Keyword& keyword,
                              std::span<const Conjunction> chosen);

}  // namespace plait::grammar
