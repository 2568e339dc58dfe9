// The grammar of a JSON schema. It derives only valid JSON, but not every way to write it: see
// docs/structured-output.md.
#pragma once
#include <string>
#include <string_view>

#include "grammar/notation.h"
#include "grammar/rule_set.h"

namespace plait::grammar {

struct SchemaRules {
  Symbol root;
  std::string contradiction;  // The first one found. It may be why `root` derives nothing.
};

// Throws an Error that names the keyword at fault.
SchemaRules add_json_schema(RuleSet& rules, AutomatonWriter& automata, Notation& notation,
                            std::string_view schema);

}  // namespace plait::grammar
