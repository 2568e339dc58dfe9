// Describes the hardware that plait can use, for `plait devices`.
#pragma once
#include <string>

#include "engine/device/gpu_choice.h"

namespace plait::engine {

// Gives a line for each device, and for each driver that has none, with no final newline.
std::string describe_devices(const Gpus& gpus = system_gpus());

}  // namespace plait::engine
