// Buffers, each with an allocation of its own.
#pragma once
#include "backend/vulkan/context.h"

namespace plait::backend::vulkan {

class Allocator {
 public:
  // A buffer's destructor waits for `device`.
  Allocator(Context& context, gpu::Device& device);

  std::unique_ptr<gpu::Buffer> allocate(std::int64_t bytes, gpu::Memory memory,
                                        std::string_view purpose);

  static VkBuffer handle_of(const gpu::Range& range);

  // On phones and Jetsons, memory that the host caches is not coherent with the GPU.
  void show_host_writes();
  void show_device_writes();

 private:
  class Allocation;

  std::vector<std::uint32_t> types_to_try(gpu::Memory memory,
                                          const VkMemoryRequirements& needs) const;

  Context& context_;
  gpu::Device& device_;
  // Each heap has this much free, unless another program has allocated since.
  std::vector<std::int64_t> free_bytes_;
  std::vector<VkMappedMemoryRange> incoherent_;
};

}  // namespace plait::backend::vulkan
