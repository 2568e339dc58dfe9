// Engine options from JSON.
#pragma once
#include <string_view>

#include "plait/runtime.h"

namespace plait::capi {

// Takes an object of "model" and the names of engine/options.h. Throws UsageError.
RuntimeConfig read_options(std::string_view json);

}  // namespace plait::capi
