// The options that set defaults for requests.
#pragma once
#include <string>
#include <string_view>

#include "plait/config.h"

namespace plait::engine {

void check_request_defaults(const RequestDefaults& defaults);  // Throws UsageError.

// Describes those that are set, and so is empty if none is.
std::string describe_request_defaults(const RequestDefaults& defaults);

// Adds the keys of `defaults` that `given` lacks. Both are JSON objects, or empty. A malformed
// `given` is returned as it is, for the template to refuse.
std::string with_default_kwargs(const std::string& given, const std::string& defaults);

}  // namespace plait::engine
