#include "backend/vulkan/memory.h"

#include <algorithm>

#include "base/types.h"

namespace plait::backend::vulkan {

class Allocator::Allocation final : public gpu::Buffer {
 public:
  Allocation(Allocator& owner, std::int64_t bytes, gpu::Memory memory, std::string_view purpose)
      : owner_(owner), bytes_(bytes) {
    Context& context = owner.context_;
    const Api& vk = context.vk;
    const auto require = [&](VkResult result) {
      if (result == VK_ERROR_OUT_OF_DEVICE_MEMORY || result == VK_ERROR_OUT_OF_HOST_MEMORY ||
          result == VK_ERROR_MEMORY_MAP_FAILED) {
        gpu::fail_to_allocate(context.info, bytes, memory, purpose);
      }
      context.require(result, fmt::format("allocate {} for {}", format_bytes(bytes), purpose));
    };

    const VkBufferCreateInfo settings{.sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
                                      .size = static_cast<VkDeviceSize>(bytes),
                                      .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT |
                                               VK_BUFFER_USAGE_TRANSFER_SRC_BIT |
                                               VK_BUFFER_USAGE_TRANSFER_DST_BIT};
    VkBuffer buffer = VK_NULL_HANDLE;
    require(vk.vkCreateBuffer(context.device, &settings, nullptr, &buffer));
    buffer_ = context.own(buffer, vk.vkDestroyBuffer);
    VkMemoryRequirements needs;
    vk.vkGetBufferMemoryRequirements(context.device, buffer, &needs);

    VkResult result = VK_ERROR_OUT_OF_DEVICE_MEMORY;
    VkDeviceMemory backing = VK_NULL_HANDLE;
    for (const std::uint32_t type : owner.types_to_try(memory, needs)) {
      const VkMemoryAllocateInfo request{.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO,
                                         .allocationSize = needs.size,
                                         .memoryTypeIndex = type};
      type_ = context.hardware.memory_types[type];
      result = vk.vkAllocateMemory(context.device, &request, nullptr, &backing);
      if (result == VK_SUCCESS) break;
    }
    require(result);
    memory_ = context.own(backing, vk.vkFreeMemory);
    require(vk.vkBindBufferMemory(context.device, buffer, backing, 0));

    if (memory != gpu::Memory::device) {
      require(vk.vkMapMemory(context.device, backing, 0, VK_WHOLE_SIZE, 0, &host_));
    }
    owner.free_bytes_[type_.heapIndex] -= bytes;
  }

  ~Allocation() override {
    gpu::wait_to_free(owner_.device_, owner_.context_.health);
    owner_.free_bytes_[type_.heapIndex] += bytes_;
  }

  std::int64_t bytes() const override { return bytes_; }
  std::byte* host() const override { return static_cast<std::byte*>(host_); }
  VkBuffer handle() const { return buffer_.get(); }
  VkDeviceMemory memory() const { return memory_.get(); }
  bool is_incoherent() const {
    return host_ != nullptr && (type_.propertyFlags & VK_MEMORY_PROPERTY_HOST_COHERENT_BIT) == 0;
  }

 private:
  Allocator& owner_;
  std::int64_t bytes_;
  VkMemoryType type_{};
  Owned<VkDeviceMemory> memory_;
  Owned<VkBuffer> buffer_;
  void* host_ = nullptr;
};

Allocator::Allocator(Context& context, gpu::Device& device) : context_(context), device_(device) {
  for (const Heap& heap : context.hardware.heaps) free_bytes_.push_back(heap.free_bytes);
}

std::unique_ptr<gpu::Buffer> Allocator::allocate(std::int64_t bytes, gpu::Memory memory,
                                                 std::string_view purpose) {
  gpu::check_buffer_size(context_.info, bytes, purpose);
  return std::make_unique<Allocation>(*this, bytes, memory, purpose);
}

// Many drivers grant more than a heap holds and then shuffle memory at every step, so heaps that
// are full come last. No request may exceed a heap's size.
std::vector<std::uint32_t> Allocator::types_to_try(gpu::Memory memory,
                                                   const VkMemoryRequirements& needs) const {
  const Hardware& hardware = context_.hardware;
  const auto bytes = static_cast<std::int64_t>(needs.size);
  const auto heap_of = [&](std::uint32_t type) { return hardware.memory_types[type].heapIndex; };
  std::vector<std::uint32_t> types = memory_types_for(hardware, memory);
  std::erase_if(types, [&](std::uint32_t type) {
    return (needs.memoryTypeBits >> type & 1) == 0 || bytes > hardware.heaps[heap_of(type)].bytes;
  });
  std::ranges::stable_sort(types, {},
                           [&](std::uint32_t type) { return bytes > free_bytes_[heap_of(type)]; });
  return types;
}

VkBuffer Allocator::handle_of(const gpu::Range& range) {
  return static_cast<const Allocation*>(range.buffer)->handle();
}

std::optional<VkMappedMemoryRange> Allocator::incoherent_part(const gpu::Range& range) {
  constexpr std::int64_t kAtomBytes = 256;  // No device's nonCoherentAtomSize is larger.
  const auto& allocation = *static_cast<const Allocation*>(range.buffer);
  if (!allocation.is_incoherent()) return std::nullopt;
  const std::int64_t start = range.offset / kAtomBytes * kAtomBytes;
  const std::int64_t end = round_up(range.offset + range.bytes, kAtomBytes);
  return VkMappedMemoryRange{
      .sType = VK_STRUCTURE_TYPE_MAPPED_MEMORY_RANGE,
      .memory = allocation.memory(),
      .offset = static_cast<VkDeviceSize>(start),
      .size = end > allocation.bytes() ? VK_WHOLE_SIZE : static_cast<VkDeviceSize>(end - start)};
}

void Allocator::show_host_writes(std::span<const VkMappedMemoryRange> ranges) {
  if (ranges.empty()) return;
  const auto count = static_cast<std::uint32_t>(ranges.size());
  context_.require(context_.vk.vkFlushMappedMemoryRanges(context_.device, count, ranges.data()),
                   "flush the host's cache");
}

void Allocator::show_device_writes(std::span<const VkMappedMemoryRange> ranges) {
  if (ranges.empty()) return;
  show_host_writes(ranges);  // Otherwise, the writes since the last submission would be dropped.
  const auto count = static_cast<std::uint32_t>(ranges.size());
  context_.require(
      context_.vk.vkInvalidateMappedMemoryRanges(context_.device, count, ranges.data()),
      "refresh the host's cache");
}

}  // namespace plait::backend::vulkan
