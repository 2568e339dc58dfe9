// Grammars in Lark's syntax, as custom tools give them.
#pragma once
#include <string>
#include <string_view>

namespace plait::api {

// Gives a regex, since that can constrain a string inside JSON. It matches only what the grammar's
// rule `start` derives. It matches all of that too, unless rules nest inside themselves: those are
// unrolled as deep as the limit on a pattern's size allows. Throws an Error.
std::string lark_to_regex(std::string_view grammar);

}  // namespace plait::api
