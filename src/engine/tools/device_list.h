// The hardware that plait can use, for people.
#pragma once
#include <string>

#include "engine/device/gpu_choice.h"

namespace plait::engine {

// A line for each, led by its --device name, and for each driver that has none. No final newline.
std::string describe_devices(const Gpus& gpus = system_gpus());

}  // namespace plait::engine
