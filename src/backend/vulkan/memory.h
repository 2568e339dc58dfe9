// Buffers, each with an allocation of its own.
#pragma once
#include <optional>

#include "backend/vulkan/context.h"

namespace plait::backend::vulkan {

class Allocator {
 public:
  // A buffer's destructor waits for `device`.
  Allocator(Context& context, gpu::Device& device);

  std::unique_ptr<gpu::Buffer> allocate(std::int64_t bytes, gpu::Memory memory,
                                        std::string_view purpose);

  static VkBuffer handle_of(const gpu::Range& range);

  // On phones and Jetsons, memory that the host caches is not coherent with the GPU. If `range` is
  // in such memory, this returns what to pass to the two functions below.
  static std::optional<VkMappedMemoryRange> incoherent_part(const gpu::Range& range);
  void show_host_writes(std::span<const VkMappedMemoryRange> ranges);
  void show_device_writes(std::span<const VkMappedMemoryRange> ranges);

 private:
  class Allocation;

  std::vector<std::uint32_t> types_to_try(gpu::Memory memory,
                                          const VkMemoryRequirements& needs) const;

  Context& context_;
  gpu::Device& device_;
  // Each heap has this much free, unless another program has allocated since.
  std::vector<std::int64_t> free_bytes_;
};

}  // namespace plait::backend::vulkan
