// The arguments of a function call as a constraint, and what their schema says of them.
#pragma once
#include <string>
#include <string_view>

#include "plait/request.h"
#include "text/syntax/argument_syntax.h"

namespace plait::grammar {

struct ArgumentRules {
  text::ArgumentSyntax syntax;
  // Unless this is set, a schema that cannot be enforced gives way to any arguments. If the schemas
  // of a constraint are too much together, all such give way.
  bool is_strict = true;
};

// Matches arguments that fit the schema, in any order. It is a JSON schema with one part, a text
// that holds the rules.
Constraint arguments_constraint(std::string schema, const ArgumentRules& rules);
ArgumentRules read_argument_rules(std::string_view text);  // Throws an Error.

// Returns false too if the schema is one that cannot be enforced.
bool arguments_fit(std::string_view schema, std::string_view arguments);

}  // namespace plait::grammar
