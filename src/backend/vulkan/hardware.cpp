#include "backend/vulkan/hardware.h"

#include <fmt/core.h>

#include <algorithm>

#include "backend/vulkan/spirv.h"

namespace plait::backend::vulkan {
namespace {
using gpu::DeviceKind;
using gpu::Features;

constexpr std::uint32_t kAmd = 0x1002;
constexpr std::uint32_t kIntel = 0x8086;

// A queue that cannot draw leaves the desktop responsive, on devices that have one.
int compute_family(const Api& vk, VkPhysicalDevice device) {
  const auto families =
      enumerate<VkQueueFamilyProperties>(vk.vkGetPhysicalDeviceQueueFamilyProperties, device);
  int chosen = -1;
  for (int family = 0; family < std::ssize(families); ++family) {
    const VkQueueFlags flags = families[family].queueFlags;
    if ((flags & VK_QUEUE_COMPUTE_BIT) == 0) continue;
    if ((flags & VK_QUEUE_GRAPHICS_BIT) == 0) return family;
    if (chosen < 0) chosen = family;
  }
  return chosen;
}

void inspect_memory(const Api& vk, VkPhysicalDevice device, bool has_budget, Hardware& hardware) {
  VkPhysicalDeviceMemoryProperties2 query{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_PROPERTIES_2};
  VkPhysicalDeviceMemoryBudgetPropertiesEXT budget{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_BUDGET_PROPERTIES_EXT};
  if (has_budget) chain(query, budget);
  vk.vkGetPhysicalDeviceMemoryProperties2(device, &query);
  const VkPhysicalDeviceMemoryProperties& memory = query.memoryProperties;
  hardware.memory_types.assign(memory.memoryTypes, memory.memoryTypes + memory.memoryTypeCount);
  for (std::uint32_t heap = 0; heap < memory.memoryHeapCount; ++heap) {
    const auto bytes = static_cast<std::int64_t>(memory.memoryHeaps[heap].size);
    const auto left = static_cast<std::int64_t>(budget.heapBudget[heap] - budget.heapUsage[heap]);
    hardware.heaps.push_back(
        {bytes, has_budget ? std::clamp<std::int64_t>(left, 0, bytes) : bytes,
         (memory.memoryHeaps[heap].flags & VK_MEMORY_HEAP_DEVICE_LOCAL_BIT) != 0});
  }
}

#ifdef VK_KHR_cooperative_matrix
// Finds the largest cooperative matrix shapes that the kernels can tile with.
void inspect_fragments(const Api& vk, VkPhysicalDevice device,
                       const std::vector<VkExtensionProperties>& extensions, Hardware& hardware) {
  if (std::ranges::count(embedded_spirv(), Features::tensor_cores, &Spirv::features) == 0 ||
      !offers(extensions, VK_KHR_COOPERATIVE_MATRIX_EXTENSION_NAME) ||
      !offers(extensions, VK_KHR_VULKAN_MEMORY_MODEL_EXTENSION_NAME) ||
      !offers(extensions, VK_KHR_SHADER_FLOAT16_INT8_EXTENSION_NAME)) {
    return;
  }
  VkPhysicalDeviceFeatures2 features{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2};
  MatrixFeatures needed;
  needed.chain_to(features);
  vk.vkGetPhysicalDeviceFeatures2(device, &features);
  const auto query = vk.find<PFN_vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR>(
      "vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR");
  if (!needed.matrices.cooperativeMatrix || !needed.memory_model.vulkanMemoryModel ||
      !needed.memory_model.vulkanMemoryModelDeviceScope || !needed.bytes.shaderInt8 ||
      query == nullptr) {
    return;
  }

  std::uint32_t count = 0;
  query(device, &count, nullptr);
  std::vector<VkCooperativeMatrixPropertiesKHR> kinds(
      count, {VK_STRUCTURE_TYPE_COOPERATIVE_MATRIX_PROPERTIES_KHR});
  query(device, &count, kinds.data());
  const auto volume = [](FragmentShape shape) { return shape.rows * shape.columns * shape.depth; };
  const auto is_side = [](std::uint32_t size) { return size == 8 || size == 16; };
  const auto best_for = [&](VkComponentTypeKHR operands, VkComponentTypeKHR sums,
                            std::uint32_t max_depth) {
    FragmentShape best;
    for (const VkCooperativeMatrixPropertiesKHR& kind : kinds) {
      const FragmentShape shape{kind.MSize, kind.NSize, kind.KSize};
      if (kind.AType == operands && kind.BType == operands && kind.CType == sums &&
          kind.ResultType == sums && kind.scope == VK_SCOPE_SUBGROUP_KHR &&
          !kind.saturatingAccumulation && is_side(shape.rows) && is_side(shape.columns) &&
          (is_side(shape.depth) || shape.depth == max_depth) && volume(shape) > volume(best)) {
        best = shape;
      }
    }
    return best;
  };
  hardware.fragments = best_for(VK_COMPONENT_TYPE_SINT8_KHR, VK_COMPONENT_TYPE_SINT32_KHR, 32);
  if (needed.bytes.shaderFloat16) {
    hardware.half_fragments =
        best_for(VK_COMPONENT_TYPE_FLOAT16_KHR, VK_COMPONENT_TYPE_FLOAT32_KHR, 16);
  }
}
#endif

// AMD's own drivers claim tensor cores for cards that have none, and those of Intel's first Arc
// cards, which have subgroups of 8, are reported to be slower than dot products.
bool trusts_tensor_cores(const Hardware& hardware) {
  return hardware.driver_id != VK_DRIVER_ID_AMD_PROPRIETARY &&
         hardware.driver_id != VK_DRIVER_ID_AMD_OPEN_SOURCE &&
         (hardware.properties.vendorID != kIntel || hardware.min_subgroup > 8);
}

DeviceKind kind_of(const Hardware& hardware) {
  const VkPhysicalDeviceType type = hardware.properties.deviceType;
  if (type == VK_PHYSICAL_DEVICE_TYPE_CPU) return DeviceKind::software;
  return type == VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU ? DeviceKind::integrated
                                                        : DeviceKind::discrete;
}

// A card's small host-visible window (its BAR) is a heap of its own, but not more memory.
std::uint32_t main_heap(const Hardware& hardware) {
  const auto largest = std::ranges::max_element(hardware.heaps, {}, [](const Heap& heap) {
    return std::pair(heap.is_device_local, heap.bytes);
  });
  return static_cast<std::uint32_t>(largest - hardware.heaps.begin());
}

std::string problem_of(const Hardware& hardware) {
  if (hardware.properties.apiVersion < VK_API_VERSION_1_1) {
    return "its driver has Vulkan 1.0, and 1.1 is needed";
  }
  if (hardware.queue_family < 0) return "it cannot run compute kernels";
  const std::uint32_t bindings = hardware.properties.limits.maxPerStageDescriptorStorageBuffers;
  if (bindings < gpu::kMaxBindings) {
    return fmt::format("a kernel may use {} buffers on it, and {} are needed", bindings,
                       gpu::kMaxBindings);
  }
  return "";
}

int subgroup_size_for(const Hardware& hardware, int asked) {
  const std::uint32_t vendor = hardware.properties.vendorID;
  if (hardware.min_subgroup == 0) return 0;
  // Subgroup shuffles give wrong results on AMD under MoltenVK.
  if (vendor == kAmd && hardware.driver_id == VK_DRIVER_ID_MOLTENVK) return 0;
  if (hardware.min_subgroup < hardware.max_subgroup && !hardware.can_require_subgroup_size) {
    return 0;
  }
  // Intel's threads have half the registers in subgroups of 32.
  const int wanted = asked > 0 ? asked : vendor == kIntel ? 16 : 32;
  const int size = std::clamp(wanted, hardware.min_subgroup, hardware.max_subgroup);
  const bool fits = !hardware.can_require_subgroup_size ||
                    gpu::kGroupThreads / size <= hardware.max_subgroups_in_group;
  return fits && size >= 4 && size <= gpu::kGroupThreads ? size : 0;
}

// Drivers offer integer dot products even on cards that have no such instruction. A software driver
// keeps them, since it is there to test the kernels.
Features best_features(const Hardware& hardware, int subgroup_size) {
  if (!hardware.has_integer_dot) return Features::subgroups;
  if (hardware.fragments.rows > 0 && subgroup_size >= 8 && trusts_tensor_cores(hardware)) {
    return Features::tensor_cores;
  }
  return hardware.accelerates_integer_dot || kind_of(hardware) == DeviceKind::software
             ? Features::integer_dot
             : Features::subgroups;
}

}  // namespace

Hardware inspect(const Api& vk, VkPhysicalDevice device) {
  Hardware hardware;
  vk.vkGetPhysicalDeviceProperties(device, &hardware.properties);
  if (hardware.properties.apiVersion < VK_API_VERSION_1_1) return hardware;
  const auto extensions =
      enumerate<VkExtensionProperties>(vk.vkEnumerateDeviceExtensionProperties, device, nullptr);

  VkPhysicalDeviceProperties2 properties{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2};
  VkPhysicalDeviceIDProperties id{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_ID_PROPERTIES};
  VkPhysicalDeviceMaintenance3Properties allocation{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MAINTENANCE_3_PROPERTIES};
  VkPhysicalDeviceMaintenance4Properties buffer{
      .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MAINTENANCE_4_PROPERTIES,
      .maxBufferSize = VK_WHOLE_SIZE};
  VkPhysicalDeviceDriverProperties driver{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_DRIVER_PROPERTIES};
  VkPhysicalDeviceSubgroupProperties subgroups{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_PROPERTIES};
  VkPhysicalDeviceSubgroupSizeControlProperties sizes{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_PROPERTIES};
  VkPhysicalDeviceFeatures2 features{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2};
  VkPhysicalDeviceSubgroupSizeControlFeatures size_control{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_FEATURES};
  VkPhysicalDeviceShaderIntegerDotProductFeatures dot{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_FEATURES};
  VkPhysicalDeviceShaderIntegerDotProductProperties dot_speeds{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_PROPERTIES};

  chain(properties, id);
  chain(properties, allocation);
  chain(properties, subgroups);
  if (offers(extensions, VK_KHR_MAINTENANCE_4_EXTENSION_NAME)) chain(properties, buffer);
  if (offers(extensions, VK_KHR_DRIVER_PROPERTIES_EXTENSION_NAME)) chain(properties, driver);
  if (offers(extensions, VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME)) {
    chain(properties, sizes);
    chain(features, size_control);
  }
  if (offers(extensions, VK_KHR_SHADER_INTEGER_DOT_PRODUCT_EXTENSION_NAME)) {
    chain(properties, dot_speeds);
    chain(features, dot);
  }
  vk.vkGetPhysicalDeviceProperties2(device, &properties);
  vk.vkGetPhysicalDeviceFeatures2(device, &features);

  hardware.driver = driver.driverID == VkDriverId{}
                        ? fmt::format("version {}", hardware.properties.driverVersion)
                        : fmt::format("{} {}", driver.driverName, driver.driverInfo);
  hardware.driver_id = driver.driverID;
  std::ranges::copy(id.deviceUUID, hardware.uuid.begin());
  hardware.queue_family = compute_family(vk, device);
  hardware.is_portability_subset = offers(extensions, "VK_KHR_portability_subset");
  hardware.max_allocation_bytes = static_cast<std::int64_t>(std::min<VkDeviceSize>(
      {allocation.maxMemoryAllocationSize, buffer.maxBufferSize, INT64_MAX}));
  inspect_memory(vk, device, offers(extensions, VK_EXT_MEMORY_BUDGET_EXTENSION_NAME), hardware);

  // Without size control, some drivers run kernels at another size than the one they report.
  if (size_control.computeFullSubgroups &&
      (subgroups.supportedStages & VK_SHADER_STAGE_COMPUTE_BIT) != 0 &&
      (subgroups.supportedOperations & VK_SUBGROUP_FEATURE_SHUFFLE_BIT) != 0) {
    hardware.min_subgroup = static_cast<int>(sizes.minSubgroupSize);
    hardware.max_subgroup = static_cast<int>(sizes.maxSubgroupSize);
    hardware.max_subgroups_in_group =
        static_cast<int>(std::min<std::uint32_t>(sizes.maxComputeWorkgroupSubgroups, 1024));
    hardware.can_require_subgroup_size =
        size_control.subgroupSizeControl &&
        (sizes.requiredSubgroupSizeStages & VK_SHADER_STAGE_COMPUTE_BIT) != 0;
  }
  hardware.has_integer_dot = dot.shaderIntegerDotProduct;
  hardware.accelerates_integer_dot = dot_speeds.integerDotProduct4x8BitPackedSignedAccelerated;
#ifdef VK_KHR_cooperative_matrix
  inspect_fragments(vk, device, extensions, hardware);
#endif
  return hardware;
}

gpu::DeviceInfo assess(const Hardware& hardware, const gpu::DriverOptions& options) {
  gpu::DeviceInfo info{.name = hardware.properties.deviceName,
                       .driver = hardware.driver,
                       .problem = problem_of(hardware),
                       .kind = kind_of(hardware),
                       .uuid = hardware.uuid};
  if (!info.problem.empty()) return info;

  // An integrated GPU may call only a sliver of memory its own, and is as fast in the rest.
  info.shares_host_memory = info.kind != DeviceKind::discrete;
  for (std::uint32_t heap = 0; heap < hardware.heaps.size(); ++heap) {
    if (!info.shares_host_memory && heap != main_heap(hardware)) continue;
    info.total_bytes += hardware.heaps[heap].bytes;
    info.free_bytes += hardware.heaps[heap].free_bytes;
  }

  const VkPhysicalDeviceLimits& limits = hardware.properties.limits;
  info.max_buffer_bytes = std::min({std::int64_t{limits.maxStorageBufferRange},
                                    hardware.max_allocation_bytes, options.max_buffer_bytes});
  info.max_buffer_bytes -= info.max_buffer_bytes % gpu::kBindingAlignment;

  const int subgroup_size = subgroup_size_for(hardware, options.subgroup_size);
  if (subgroup_size > 0) info.features = best_features(hardware, subgroup_size);
  info.features = std::min(info.features, options.max_features);
  if (info.features != Features::baseline) info.subgroup_size = subgroup_size;
  info.has_half_fragments =
      info.features == Features::tensor_cores && hardware.half_fragments.rows > 0;
  return info;
}

std::vector<std::uint32_t> memory_types_for(const Hardware& hardware, gpu::Memory memory) {
  constexpr VkMemoryPropertyFlags kLocal = VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT;
  constexpr VkMemoryPropertyFlags kVisible = VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT;
  constexpr VkMemoryPropertyFlags kCoherent = VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
  constexpr VkMemoryPropertyFlags kCached = VK_MEMORY_PROPERTY_HOST_CACHED_BIT;
  const bool is_card = kind_of(hardware) == DeviceKind::discrete;

  std::vector<std::uint32_t> types;
  for (std::uint32_t index = 0; index < hardware.memory_types.size(); ++index) {
    const auto [flags, heap] = hardware.memory_types[index];
    // Other flags need a device feature.
    if ((flags & ~(kLocal | kVisible | kCoherent | kCached)) != 0) continue;
    // Weights that spill from a card into main memory would work, at a tenth of the speed.
    if (memory == gpu::Memory::device ? !is_card || heap == main_heap(hardware)
                                      : (flags & kVisible) != 0) {
      types.push_back(index);
    }
  }
  // The type with the lowest rank is tried first.
  const auto rank = [&](std::uint32_t index) {
    const auto has = [&](VkMemoryPropertyFlags flag) {
      return (hardware.memory_types[index].propertyFlags & flag) != 0;
    };
    if (memory == gpu::Memory::device) return std::array{!has(kLocal), has(kVisible), has(kCached)};
    if (memory == gpu::Memory::upload)
      return std::array{has(kLocal), !has(kCoherent), has(kCached)};
    return std::array{!has(kCached), !has(kCoherent), has(kLocal)};
  };
  std::ranges::stable_sort(types, {}, rank);
  return types;
}

}  // namespace plait::backend::vulkan
