#include "backend/vulkan/context.h"

namespace plait::backend::vulkan {

Context::Context(std::shared_ptr<Api> api, VkPhysicalDevice physical, Hardware its_hardware,
                 gpu::DeviceInfo its_info)
    : vk(*api),
      hardware(std::move(its_hardware)),
      info(std::move(its_info)),
      health(info.name),
      api_(std::move(api)) {
  const float priority = 1;
  const VkDeviceQueueCreateInfo queues{
      .sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
      .queueFamilyIndex = static_cast<std::uint32_t>(hardware.queue_family),
      .queueCount = 1,
      .pQueuePriorities = &priority};
  VkDeviceCreateInfo settings{.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                              .queueCreateInfoCount = 1,
                              .pQueueCreateInfos = &queues};

  // This enables only what the kernels will use, so that validation shows the baseline to need
  // nothing.
  std::vector<const char*> extensions;
  if (hardware.is_portability_subset) extensions.push_back("VK_KHR_portability_subset");
  VkPhysicalDeviceSubgroupSizeControlFeatures size_control{
      .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_FEATURES,
      .subgroupSizeControl = hardware.can_require_subgroup_size,
      .computeFullSubgroups = VK_TRUE};
  if (info.features >= gpu::Features::subgroups) {
    extensions.push_back(VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME);
    chain(settings, size_control);
  }
  VkPhysicalDeviceShaderIntegerDotProductFeatures dot{
      .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_FEATURES,
      .shaderIntegerDotProduct = VK_TRUE};
  if (info.features >= gpu::Features::integer_dot) {
    extensions.push_back(VK_KHR_SHADER_INTEGER_DOT_PRODUCT_EXTENSION_NAME);
    chain(settings, dot);
  }
#ifdef VK_KHR_cooperative_matrix
  MatrixFeatures matrix_features;
  if (info.features >= gpu::Features::tensor_cores) {
    extensions.insert(extensions.end(), {VK_KHR_COOPERATIVE_MATRIX_EXTENSION_NAME,
                                         VK_KHR_VULKAN_MEMORY_MODEL_EXTENSION_NAME,
                                         VK_KHR_SHADER_FLOAT16_INT8_EXTENSION_NAME});
    matrix_features.bytes.shaderFloat16 = info.has_half_fragments;
    matrix_features.chain_to(settings);
  }
#endif
  settings.enabledExtensionCount = static_cast<std::uint32_t>(extensions.size());
  settings.ppEnabledExtensionNames = extensions.data();

  vulkan::require(vk.vkCreateDevice(physical, &settings, nullptr, &device), "open " + info.name);
  vk.vkGetDeviceQueue(device, queues.queueFamilyIndex, 0, &queue);
}

Context::~Context() {
  if (health.is_hung()) {
    api_->abandon();
  } else {
    vk.vkDestroyDevice(device, nullptr);
  }
}

void Context::require(VkResult result, std::string_view action) {
  if (result == VK_ERROR_DEVICE_LOST) health.lose(describe(result));
  vulkan::require(result, action);
}

}  // namespace plait::backend::vulkan
