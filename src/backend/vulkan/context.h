// A logical device and its queue, which buffers, pipelines and recordings all refer to.
#pragma once
#include <functional>

#include "backend/gpu/driver_rules.h"
#include "backend/vulkan/hardware.h"

namespace plait::backend::vulkan {

// Destroys one of a device's objects, which must be idle by then.
template <class Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, std::function<void(Handle)>>;

class Context {
 public:
  Context(std::shared_ptr<Api> api, VkPhysicalDevice physical, Hardware its_hardware,
          gpu::DeviceInfo its_info);
  ~Context();
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;

  // This is vulkan::require(), except that a lost device stays lost.
  void require(VkResult result, std::string_view action);

  template <class Handle>
  Owned<Handle> own(Handle handle,
                    void (*destroy)(VkDevice, Handle, const VkAllocationCallbacks*)) {
    return {handle, [this, destroy](Handle owned) {
              if (!health.is_hung()) destroy(device, owned, nullptr);
            }};
  }

  template <class Info, class Handle>
  Owned<Handle> create(VkResult (*make)(VkDevice, const Info*, const VkAllocationCallbacks*,
                                        Handle*),
                       void (*destroy)(VkDevice, Handle, const VkAllocationCallbacks*),
                       const Info& settings, std::string_view action) {
    Handle handle = VK_NULL_HANDLE;
    require(make(device, &settings, nullptr, &handle), action);
    return own(handle, destroy);
  }

  const Api& vk;
  const Hardware hardware;
  const gpu::DeviceInfo info;
  gpu::Health health;
  VkDevice device = VK_NULL_HANDLE;
  VkQueue queue = VK_NULL_HANDLE;

 private:
  std::shared_ptr<Api> api_;
};

}  // namespace plait::backend::vulkan
