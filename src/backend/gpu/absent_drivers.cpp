// Takes the place of each driver that the build left out. cmake/Gpu.cmake gives the reasons.
#include "backend/gpu/driver_rules.h"

namespace plait::backend::gpu {

#if defined(PLAIT_WHY_NO_VULKAN) || defined(PLAIT_WHY_NO_CUDA)
namespace {

class AbsentDriver final : public Driver {
 public:
  AbsentDriver(std::string_view name, std::string_view reason)
      : name_(name), list_{.problem = fmt::format("this build has no {}: {}", name, reason)} {}

  DeviceList list() override { return list_; }

  std::unique_ptr<Device> open(int index, Features /*limit*/) override {
    check_can_open(name_, list_, index);
    return nullptr;  // Not reached, since the list is empty.
  }

 private:
  std::string_view name_;
  DeviceList list_;
};

}  // namespace
#endif

#ifdef PLAIT_WHY_NO_VULKAN
std::unique_ptr<Driver> make_vulkan_driver(const DriverOptions& /*options*/) {
  return std::make_unique<AbsentDriver>("Vulkan", PLAIT_WHY_NO_VULKAN);
}
#endif

#ifdef PLAIT_WHY_NO_CUDA
std::unique_ptr<Driver> make_cuda_driver(const DriverOptions& /*options*/) {
  return std::make_unique<AbsentDriver>("CUDA", PLAIT_WHY_NO_CUDA);
}
#endif

}  // namespace plait::backend::gpu
