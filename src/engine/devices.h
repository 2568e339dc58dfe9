// The hardware that plait can use, for people.
#pragma once
#include <string>

namespace plait::engine {

std::string describe_devices();  // A line for each, led by its --device name. No final newline.

}  // namespace plait::engine
