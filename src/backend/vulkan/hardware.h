// What a Vulkan device reports, and which features plait will use on it.
#pragma once
#include "backend/gpu/driver_options.h"
#include "backend/vulkan/api.h"

namespace plait::backend::vulkan {

struct Heap {
  std::int64_t bytes;
  std::int64_t free_bytes;
  bool is_device_local;
};

// The shape of a cooperative matrix multiplication on tensor cores.
struct FragmentShape {
  std::uint32_t rows = 0;
  std::uint32_t columns = 0;
  std::uint32_t depth = 0;
};

struct Hardware {
  VkPhysicalDeviceProperties properties{};
  std::string driver;
  VkDriverId driver_id{};
  std::array<std::uint8_t, 16> uuid{};
  int queue_family = -1;  // It is -1 if no queue can compute.
  bool is_portability_subset = false;

  std::vector<Heap> heaps;
  std::vector<VkMemoryType> memory_types;
  std::int64_t max_allocation_bytes = 0;

  // These are 0 unless kernels can shuffle within full subgroups of a known size.
  int min_subgroup = 0;
  int max_subgroup = 0;
  int max_subgroups_in_group = 0;
  bool can_require_subgroup_size = false;
  bool has_integer_dot = false;
  bool accelerates_integer_dot = false;  // If not, the driver emulates the instruction.
  // Each is all 0 unless the device and this build's kernels have a shape in common.
  FragmentShape fragments;       // This is for signed bytes.
  FragmentShape half_fragments;  // This is for half floats, with sums in floats.
};

#ifdef VK_KHR_cooperative_matrix
// The features that kernels need for tensor cores. It serves both to query and to enable them.
struct MatrixFeatures {
  template <class Head>
  void chain_to(Head& head) {
    chain(head, matrices);
    chain(head, memory_model);
    chain(head, bytes);
  }

  VkPhysicalDeviceCooperativeMatrixFeaturesKHR matrices{
      .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_COOPERATIVE_MATRIX_FEATURES_KHR,
      .cooperativeMatrix = VK_TRUE};
  VkPhysicalDeviceVulkanMemoryModelFeatures memory_model{
      .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_MEMORY_MODEL_FEATURES,
      .vulkanMemoryModel = VK_TRUE,
      .vulkanMemoryModelDeviceScope = VK_TRUE};
  VkPhysicalDeviceShaderFloat16Int8Features bytes{
      .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_FLOAT16_INT8_FEATURES,
      .shaderInt8 = VK_TRUE};
};
#endif

Hardware inspect(const Api& vk, VkPhysicalDevice device);

gpu::DeviceInfo assess(const Hardware& hardware, const gpu::DriverOptions& options);

// Returns indices into `memory_types`, to try in turn.
std::vector<std::uint32_t> memory_types_for(const Hardware& hardware, gpu::Memory memory);

}  // namespace plait::backend::vulkan
