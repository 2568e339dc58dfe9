// The grammar of a JSON schema. It derives only valid JSON, but not every way to write it: see
// docs/structured-output.md.
#pragma once
#include <string>
#include <string_view>

#include "grammar/automaton_writer.h"
#include "grammar/rule_set.h"

namespace plait::grammar {

// All the schemas of one grammar use these rules.
struct JsonSpaces {
  explicit JsonSpaces(RuleSet& rules);

  Symbol around_items;
  Symbol after_colon;
};

struct SchemaRules {
  Symbol root;
  std::string contradiction;  // The first one found. It may be why `root` derives nothing.
};

// Throws an Error that names the keyword at fault.
SchemaRules add_json_schema(RuleSet& rules, AutomatonWriter& automata, const JsonSpaces& spaces,
                            std::string_view schema);

}  // namespace plait::grammar
