// A grammar can enforce oneOf as anyOf, as far as no value meets two of its branches.
#pragma once
#include <set>
#include <span>
#include <utility>

#include "grammar/schema_logic.h"

namespace plait::grammar {

// `chosen` has what the grammar takes for each branch. Gives the pairs of branches of which it
// cannot prove that the first excludes the second.
std::set<std::pair<size_t, size_t>> overlapping_branches(SchemaLogic& logic,
                                                         const Shape::Keyword& keyword,
                                                         std::span<const Conjunction> chosen);

}  // namespace plait::grammar
