// Measures how fast a GPU can read its memory and multiply integers.
#pragma once
#include "backend/backend.h"
#include "backend/gpu/driver.h"

namespace plait::backend::gpu {

// Takes up to `spare_bytes` of the device's memory, and no more than half of what is free. The
// bandwidth is 0 if that is too little to be sure of missing the caches.
Roofline measure_roofline(Device& device, std::int64_t spare_bytes);

// Whether their peak is above that of dot products. It takes a fifth of a second.
bool has_fast_tensor_cores(Device& device);

}  // namespace plait::backend::gpu
