// Times a Llama with made-up 4-bit weights, and prints how near the hardware's limits it runs.
#pragma once
#include "backend/backend.h"
#include "backend/gpu/driver.h"

namespace plait::backend {

// The model is the largest of a few that fits, or the smallest on a software driver.
void run_benchmark(Backend& backend, const gpu::DeviceInfo& info);

}  // namespace plait::backend
