// Vulkan behind gpu/driver.h.
#pragma once
#include "backend/gpu/driver_options.h"
#include "backend/vulkan/api.h"

namespace plait::backend::vulkan {

// Tests pass a `loader` of their own, to inject failures. Null stands for the system's.
std::unique_ptr<gpu::Driver> make_driver(const gpu::DriverOptions& options,
                                         PFN_vkGetInstanceProcAddr loader);

}  // namespace plait::backend::vulkan
