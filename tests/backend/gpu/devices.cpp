#include "backend/gpu/devices.h"

#include <cstdlib>

namespace plait::backend {

gpu::DriverOptions test_options() {
  gpu::DriverOptions options = gpu::DriverOptions::from_environment();
  if (std::getenv("PLAIT_VULKAN_VALIDATE") == nullptr) options.validate = true;
  options.cache_folder.clear();
  return options;
}

TestDevice open_test_device(const gpu::DriverOptions& options) {
  const char* named = std::getenv("PLAIT_TEST_DEVICE");
  const std::string name = named != nullptr ? named : "vulkan:0";
  const auto driver =
      name.starts_with("cuda") ? gpu::make_cuda_driver(options) : gpu::make_vulkan_driver(options);
  // A device that was asked for has to be there.
  if (named == nullptr) {
    const gpu::DeviceList list = driver->list();
    if (list.devices.empty()) return {.absence = list.problem};
  }
  const size_t colon = name.find(':');
  return {driver->open(colon == std::string::npos ? 0 : std::stoi(name.substr(colon + 1)))};
}

}  // namespace plait::backend
