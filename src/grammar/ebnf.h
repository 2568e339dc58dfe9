// Reads grammars in GBNF, llama.cpp's dialect of EBNF.
#pragma once
#include <string_view>

#include "grammar/rule_set.h"

namespace plait::grammar {

// Gives its rule `root`. Throws an Error.
Symbol add_ebnf(RuleSet& rules, std::string_view source);

}  // namespace plait::grammar
