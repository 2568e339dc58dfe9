// JSON as Python writes it, which may hold Infinity.
#pragma once
#include <string_view>

#include "base/json_fwd.h"

namespace plait {

// Works as parse_json() does. Infinity becomes {"__float__": "Infinity"}, which is how transformers
// saves it today.
Json parse_python_json(std::string_view text, std::string_view what);

bool is_tagged_infinity(const Json& value);

}  // namespace plait
