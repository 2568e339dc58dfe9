// A recording: one command buffer, with a descriptor set for each of its dispatches.
#pragma once
#include "backend/vulkan/pipelines.h"

namespace plait::backend::vulkan {

class CommandBuffer final : public gpu::Recording {
 public:
  // Its destructor waits for `device`.
  CommandBuffer(Context& context, gpu::Device& device, Pipelines& pipelines,
                std::span<const gpu::Command> commands);
  ~CommandBuffer() override;

  VkCommandBuffer handle() const { return handle_; }
  // These are the ranges of its commands that the host must flush and refresh.
  std::span<const VkMappedMemoryRange> incoherent() const { return incoherent_; }

 private:
  VkBuffer use(const gpu::Range& range);
  void add(const gpu::Dispatch& dispatch);
  void add(const gpu::Copy& copy);
  void add(const gpu::Fill& fill);
  void add(gpu::Barrier barrier, bool for_host_too = false);

  Context& context_;
  gpu::Device& device_;
  Pipelines& pipelines_;
  Owned<VkDescriptorPool> descriptors_;
  Owned<VkCommandPool> pool_;
  VkCommandBuffer handle_ = VK_NULL_HANDLE;
  std::vector<VkMappedMemoryRange> incoherent_;
};

}  // namespace plait::backend::vulkan
