#include "backend/vulkan/command_buffer.h"

#include <algorithm>

#include "backend/vulkan/memory.h"

namespace plait::backend::vulkan {

CommandBuffer::CommandBuffer(Context& context, gpu::Device& device, Pipelines& pipelines,
                             std::span<const gpu::Command> commands)
    : context_(context), device_(device), pipelines_(pipelines) {
  constexpr std::string_view kAction = "record a step";
  const Api& vk = context.vk;
  const auto is_dispatch = [](const gpu::Command& command) {
    return std::holds_alternative<gpu::Dispatch>(command);
  };
  if (const auto sets = static_cast<std::uint32_t>(std::ranges::count_if(commands, is_dispatch))) {
    const VkDescriptorPoolSize size{VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, sets * gpu::kMaxBindings};
    descriptors_ = context.create(
        vk.vkCreateDescriptorPool, vk.vkDestroyDescriptorPool,
        VkDescriptorPoolCreateInfo{.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO,
                                   .maxSets = sets,
                                   .poolSizeCount = 1,
                                   .pPoolSizes = &size},
        kAction);
  }
  const auto family = static_cast<std::uint32_t>(context.hardware.queue_family);
  pool_ =
      context.create(vk.vkCreateCommandPool, vk.vkDestroyCommandPool,
                     VkCommandPoolCreateInfo{.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                             .queueFamilyIndex = family},
                     kAction);
  const VkCommandBufferAllocateInfo request{.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
                                            .commandPool = pool_.get(),
                                            .commandBufferCount = 1};
  context.require(vk.vkAllocateCommandBuffers(context.device, &request, &handle_), kAction);

  // It is not marked for simultaneous use, for which a tiling GPU may copy it at each submission.
  const VkCommandBufferBeginInfo begin{.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO};
  context.require(vk.vkBeginCommandBuffer(handle_, &begin), kAction);
  for (const gpu::Command& command : commands) {
    std::visit([this](const auto& each) { add(each); }, command);
  }
  add(gpu::Barrier{}, /*for_host_too=*/true);  // It also holds back the next recording.
  context.require(vk.vkEndCommandBuffer(handle_), kAction);
}

// The validation layer of version 1.4.341 ends a wait for a fence a moment before it drops the
// submission. If the buffer is freed in that moment, the next submission crashes in the layer.
CommandBuffer::~CommandBuffer() {
  if (gpu::wait_to_free(device_, context_.health) && context_.vk.is_validated()) {
    context_.vk.vkQueueWaitIdle(context_.queue);
  }
}

VkBuffer CommandBuffer::use(const gpu::Range& range) {
  if (const auto part = Allocator::incoherent_part(range)) incoherent_.push_back(*part);
  return Allocator::handle_of(range);
}

void CommandBuffer::add(const gpu::Dispatch& dispatch) {
  const Api& vk = context_.vk;
  const VkDescriptorSetLayout bindings_layout = pipelines_.bindings_layout();
  const VkDescriptorSetAllocateInfo request{.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO,
                                            .descriptorPool = descriptors_.get(),
                                            .descriptorSetCount = 1,
                                            .pSetLayouts = &bindings_layout};
  VkDescriptorSet set = VK_NULL_HANDLE;
  context_.require(vk.vkAllocateDescriptorSets(context_.device, &request, &set), "bind buffers");
  for (std::uint32_t index = 0; index < dispatch.bindings.size(); ++index) {
    const gpu::Range& range = dispatch.bindings[index];
    const VkDescriptorBufferInfo buffer{use(range), static_cast<VkDeviceSize>(range.offset),
                                        static_cast<VkDeviceSize>(range.bytes)};
    const VkWriteDescriptorSet write{.sType = VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
                                     .dstSet = set,
                                     .dstBinding = index,
                                     .descriptorCount = 1,
                                     .descriptorType = VK_DESCRIPTOR_TYPE_STORAGE_BUFFER,
                                     .pBufferInfo = &buffer};
    vk.vkUpdateDescriptorSets(context_.device, 1, &write, 0, nullptr);
  }

  std::array<std::byte, gpu::kMaxParameterBytes> parameters{};
  std::ranges::copy(dispatch.parameters, parameters.begin());
  const VkPipelineLayout layout = pipelines_.layout();
  vk.vkCmdBindPipeline(handle_, VK_PIPELINE_BIND_POINT_COMPUTE, pipelines_.of(dispatch));
  vk.vkCmdBindDescriptorSets(handle_, VK_PIPELINE_BIND_POINT_COMPUTE, layout, 0, 1, &set, 0,
                             nullptr);
  vk.vkCmdPushConstants(handle_, layout, VK_SHADER_STAGE_COMPUTE_BIT, 0, sizeof parameters,
                        parameters.data());
  vk.vkCmdDispatch(handle_, dispatch.groups[0], dispatch.groups[1], dispatch.groups[2]);
}

void CommandBuffer::add(const gpu::Copy& copy) {
  const VkBufferCopy region{static_cast<VkDeviceSize>(copy.from.offset),
                            static_cast<VkDeviceSize>(copy.to.offset),
                            static_cast<VkDeviceSize>(copy.to.bytes)};
  context_.vk.vkCmdCopyBuffer(handle_, use(copy.from), use(copy.to), 1, &region);
}

void CommandBuffer::add(const gpu::Fill& fill) {
  context_.vk.vkCmdFillBuffer(handle_, use(fill.range), fill.range.offset, fill.range.bytes,
                              fill.word);
}

void CommandBuffer::add(gpu::Barrier /*barrier*/, bool for_host_too) {
  constexpr VkPipelineStageFlags kStages =
      VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | VK_PIPELINE_STAGE_TRANSFER_BIT;
  constexpr VkAccessFlags kWrites = VK_ACCESS_SHADER_WRITE_BIT | VK_ACCESS_TRANSFER_WRITE_BIT;
  constexpr VkAccessFlags kReads = VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_TRANSFER_READ_BIT;
  VkMemoryBarrier barrier{.sType = VK_STRUCTURE_TYPE_MEMORY_BARRIER,
                          .srcAccessMask = kWrites,
                          .dstAccessMask = kWrites | kReads};
  VkPipelineStageFlags later = kStages;
  if (for_host_too) {
    barrier.dstAccessMask |= VK_ACCESS_HOST_READ_BIT;
    later |= VK_PIPELINE_STAGE_HOST_BIT;
  }
  context_.vk.vkCmdPipelineBarrier(handle_, kStages, later, 0, 1, &barrier, 0, nullptr, 0, nullptr);
}

}  // namespace plait::backend::vulkan
