// Engine options from JSON.
#pragma once
#include <string_view>

#include "api/media/rules.h"
#include "plait/runtime.h"

namespace plait::capi {

struct Options {
  RuntimeConfig runtime;
  api::MediaRules media;
};

// Takes an object of "model" and the names of engine/options.h. Throws UsageError.
Options read_options(std::string_view json);

}  // namespace plait::capi
