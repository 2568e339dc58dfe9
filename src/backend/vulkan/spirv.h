// The kernels as SPIR-V. cmake/Gpu.cmake compiles them and writes the table.
#pragma once
#include <span>
#include <string_view>
#include <vector>

#include "backend/gpu/driver.h"

namespace plait::backend::vulkan {

struct Spirv {
  std::string_view kernel;
  gpu::Features features;
  std::string_view code;  // It is aligned for 32-bit words.
};

// A kernel has an entry for the baseline and for each level that changes it, in ascending order.
std::span<const Spirv> embedded_spirv();

// Returns the kernel with every Fma decorated NoContraction. Only this may be given to a driver.
std::vector<std::uint32_t> words_for_driver(const Spirv& spirv);

}  // namespace plait::backend::vulkan
