// Sampling settings as the fields of a request body.
#pragma once
#include <string>
#include <string_view>

#include "base/json_fwd.h"
#include "plait/request.h"

namespace plait::cli {

Json request_fields(const GenerationConfig& flags);  // Has a field for each flag that was given.

// Takes "a=1;b=2", where an empty value removes its field. Checks names and types, but no ranges.
// Throws UsageError.
void set_fields(Json& fields, std::string_view assignments);

std::string describe_fields(const Json& fields);  // Gives a line for each field that can be set.

}  // namespace plait::cli
