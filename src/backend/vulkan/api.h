// Vulkan's functions, found at run time, and the instance that they belong to.
#pragma once
#define VK_NO_PROTOTYPES
#include <vulkan/vulkan.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#define PLAIT_VULKAN_FUNCTIONS(X)             \
  X(vkAllocateCommandBuffers)                 \
  X(vkAllocateDescriptorSets)                 \
  X(vkAllocateMemory)                         \
  X(vkBeginCommandBuffer)                     \
  X(vkBindBufferMemory)                       \
  X(vkCmdBindDescriptorSets)                  \
  X(vkCmdBindPipeline)                        \
  X(vkCmdCopyBuffer)                          \
  X(vkCmdDispatch)                            \
  X(vkCmdFillBuffer)                          \
  X(vkCmdPipelineBarrier)                     \
  X(vkCmdPushConstants)                       \
  X(vkCreateBuffer)                           \
  X(vkCreateCommandPool)                      \
  X(vkCreateComputePipelines)                 \
  X(vkCreateDescriptorPool)                   \
  X(vkCreateDescriptorSetLayout)              \
  X(vkCreateDevice)                           \
  X(vkCreateFence)                            \
  X(vkCreatePipelineCache)                    \
  X(vkCreatePipelineLayout)                   \
  X(vkCreateShaderModule)                     \
  X(vkDestroyBuffer)                          \
  X(vkDestroyCommandPool)                     \
  X(vkDestroyDescriptorPool)                  \
  X(vkDestroyDescriptorSetLayout)             \
  X(vkDestroyDevice)                          \
  X(vkDestroyFence)                           \
  X(vkDestroyInstance)                        \
  X(vkDestroyPipeline)                        \
  X(vkDestroyPipelineCache)                   \
  X(vkDestroyPipelineLayout)                  \
  X(vkDestroyShaderModule)                    \
  X(vkEndCommandBuffer)                       \
  X(vkEnumerateDeviceExtensionProperties)     \
  X(vkEnumeratePhysicalDevices)               \
  X(vkFlushMappedMemoryRanges)                \
  X(vkFreeMemory)                             \
  X(vkGetBufferMemoryRequirements)            \
  X(vkGetDeviceQueue)                         \
  X(vkGetPhysicalDeviceFeatures2)             \
  X(vkGetPhysicalDeviceMemoryProperties2)     \
  X(vkGetPhysicalDeviceProperties)            \
  X(vkGetPhysicalDeviceProperties2)           \
  X(vkGetPhysicalDeviceQueueFamilyProperties) \
  X(vkGetPipelineCacheData)                   \
  X(vkInvalidateMappedMemoryRanges)           \
  X(vkMapMemory)                              \
  X(vkQueueSubmit)                            \
  X(vkQueueWaitIdle)                          \
  X(vkResetFences)                            \
  X(vkUpdateDescriptorSets)                   \
  X(vkWaitForFences)

namespace plait::backend::vulkan {

PFN_vkGetInstanceProcAddr system_loader();  // Throws if there is none.

// An instance of Vulkan 1.1.
class Api {
 public:
  Api(PFN_vkGetInstanceProcAddr loader, bool validate, bool validate_accesses);  // Throws.
  ~Api();
  Api(const Api&) = delete;
  Api& operator=(const Api&) = delete;

  VkInstance instance() const { return instance_; }
  bool is_validated() const { return messenger_ != VK_NULL_HANDLE; }

  // Returns an extension's function, or null.
  template <class Function>
  Function find(const char* name) const {
    return reinterpret_cast<Function>(loader_(instance_, name));
  }

  // Keeps the instance for good, because one of its devices could not be destroyed.
  void abandon() { is_abandoned_ = true; }

#define PLAIT_DECLARE(name) PFN_##name name = nullptr;
  PLAIT_VULKAN_FUNCTIONS(PLAIT_DECLARE)
#undef PLAIT_DECLARE

 private:
  PFN_vkGetInstanceProcAddr loader_;
  VkInstance instance_ = VK_NULL_HANDLE;
  VkDebugUtilsMessengerEXT messenger_ = VK_NULL_HANDLE;
  bool is_abandoned_ = false;
};

std::string describe(VkResult result);  // "out of device memory"

// Throws "Vulkan could not `action`: ..." unless `result` is a success.
void require(VkResult result, std::string_view action);

// Calls `query` for the count, and again for the items.
template <class Item, class Query, class... Arguments>
std::vector<Item> enumerate(Query query, Arguments... arguments) {
  std::uint32_t count = 0;
  query(arguments..., &count, nullptr);
  std::vector<Item> items(count);
  if (count > 0) query(arguments..., &count, items.data());
  items.resize(count);
  return items;
}

bool offers(const std::vector<VkExtensionProperties>& extensions, std::string_view name);

// Puts `link` into the chain of structures that starts at `head`.
template <class Head, class Link>
void chain(Head& head, Link& link) {
  link.pNext = const_cast<void*>(head.pNext);
  head.pNext = &link;
}

}  // namespace plait::backend::vulkan
