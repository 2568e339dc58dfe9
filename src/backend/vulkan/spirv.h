// The kernels as SPIR-V. cmake/Gpu.cmake compiles them and writes the table.
#pragma once
#include <span>
#include <string_view>

#include "backend/gpu/driver.h"

namespace plait::backend::vulkan {

struct Spirv {
  std::string_view kernel;
  gpu::Features features;
  std::string_view code;  // It is aligned for 32-bit words.
};

// A kernel has an entry for the baseline and for each level that changes it, in ascending order.
std::span<const Spirv> embedded_spirv();

}  // namespace plait::backend::vulkan
