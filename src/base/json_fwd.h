#pragma once
#include <nlohmann/json_fwd.hpp>

namespace plait {
using Json = nlohmann::ordered_json;
}  // namespace plait
