#include "backend/vulkan/vulkan_driver.h"

#include <algorithm>
#include <utility>

#include "backend/vulkan/command_buffer.h"
#include "backend/vulkan/memory.h"

namespace plait::backend {
namespace vulkan {
namespace {

class VulkanDevice final : public gpu::Device {
 public:
  VulkanDevice(std::shared_ptr<Api> api, VkPhysicalDevice physical, const Hardware& hardware,
               const gpu::DriverOptions& options)
      : context_(std::move(api), physical, hardware, assess(hardware, options)),
        allocator_(context_, *this),
        pipelines_(context_, options.cache_folder),
        patience_(options.patience_for(context_.info.kind)) {}

  ~VulkanDevice() override { gpu::wait_to_free(*this, context_.health); }

  const gpu::DeviceInfo& info() const override { return context_.info; }

  std::unique_ptr<gpu::Buffer> allocate(std::int64_t bytes, gpu::Memory memory,
                                        std::string_view purpose) override {
    context_.health.check();
    return allocator_.allocate(bytes, memory, purpose);
  }

  std::unique_ptr<gpu::Recording> record(std::span<const gpu::Command> commands) override {
    context_.health.check();
    gpu::check_commands(commands);
    auto recording = std::make_unique<CommandBuffer>(context_, *this, pipelines_, commands);
    pipelines_.save();
    return recording;
  }

  void submit(const gpu::Recording& recording) override {
    const Api& vk = context_.vk;
    context_.health.check();
    const auto& buffer = static_cast<const CommandBuffer&>(recording);
    const VkCommandBuffer commands = buffer.handle();
    if (std::ranges::count(pending_, &buffer) > 0) wait();
    if (pending_.size() == fences_.size()) {
      owned_fences_.push_back(
          context_.create(vk.vkCreateFence, vk.vkDestroyFence,
                          VkFenceCreateInfo{VK_STRUCTURE_TYPE_FENCE_CREATE_INFO}, "make a fence"));
      fences_.push_back(owned_fences_.back().get());
    }
    allocator_.show_host_writes(buffer.incoherent());
    const VkSubmitInfo submission{.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                                  .commandBufferCount = 1,
                                  .pCommandBuffers = &commands};
    lose_unless(vk.vkQueueSubmit(context_.queue, 1, &submission, fences_[pending_.size()]));
    pending_.push_back(&buffer);
  }

  void wait() override { wait_for_all_but(0); }

  void wait_for_all_but(int latest) override {
    const Api& vk = context_.vk;
    // Even on a lost device, objects may go only when their submissions have ended.
    if (const auto ended = std::ssize(pending_) - latest; ended > 0) {
      const auto count = static_cast<std::uint32_t>(ended);
      std::vector<VkMappedMemoryRange> used;
      for (const CommandBuffer* buffer : std::span(pending_).first(count)) {
        used.insert(used.end(), buffer->incoherent().begin(), buffer->incoherent().end());
      }
      const VkResult result = vk.vkWaitForFences(context_.device, count, fences_.data(), VK_TRUE,
                                                 std::chrono::nanoseconds(patience_).count());
      pending_.erase(pending_.begin(), pending_.begin() + ended);
      std::rotate(fences_.begin(), fences_.begin() + ended, fences_.end());
      if (result == VK_TIMEOUT) {
        pending_.clear();
        context_.health.give_up(patience_);
      }
      lose_unless(result);
      lose_unless(vk.vkResetFences(context_.device, count, &*(fences_.end() - ended)));
      allocator_.show_device_writes(used);
    }
    context_.health.check();
  }

 private:
  // Part of a step may have run, so no failure here can be recovered from.
  void lose_unless(VkResult result) {
    if (result != VK_SUCCESS) context_.health.lose(describe(result));
  }

  Context context_;
  Allocator allocator_;
  Pipelines pipelines_;
  std::chrono::milliseconds patience_;
  std::vector<Owned<VkFence>> owned_fences_;
  // There is one for each pending submission. Any after those are spare.
  std::vector<VkFence> fences_;
  std::vector<const CommandBuffer*> pending_;
};

class VulkanDriver final : public gpu::Driver {
 public:
  VulkanDriver(gpu::DriverOptions options, PFN_vkGetInstanceProcAddr loader)
      : options_(std::move(options)), loader_(loader) {}

  gpu::DeviceList list() override {
    try {
      if (!api_)
        api_ = std::make_shared<Api>(loader_ ? loader_ : system_loader(), options_.validate,
                                     options_.validate_accesses);
    } catch (const Error& error) {
      return {.problem = error.what()};
    }
    physical_ = enumerate<VkPhysicalDevice>(api_->vkEnumeratePhysicalDevices, api_->instance());
    gpu::DeviceList found;
    for (const VkPhysicalDevice device : physical_) {
      found.devices.push_back(assess(inspect(*api_, device), options_));
    }
    if (physical_.empty()) found.problem = "no installed Vulkan driver found a GPU";
    return found;
  }

  std::unique_ptr<gpu::Device> open(int index, gpu::Features limit) override {
    gpu::check_can_open("Vulkan", list(), index);
    gpu::DriverOptions options = options_;
    options.max_features = std::min(options.max_features, limit);
    const VkPhysicalDevice device = physical_[index];
    return std::make_unique<VulkanDevice>(api_, device, inspect(*api_, device), options);
  }

 private:
  gpu::DriverOptions options_;
  PFN_vkGetInstanceProcAddr loader_;
  std::shared_ptr<Api> api_;
  std::vector<VkPhysicalDevice> physical_;  // The devices of the last listing.
};

}  // namespace

std::unique_ptr<gpu::Driver> make_driver(const gpu::DriverOptions& options,
                                         PFN_vkGetInstanceProcAddr loader) {
  return std::make_unique<VulkanDriver>(options, loader);
}

}  // namespace vulkan

std::unique_ptr<gpu::Driver> gpu::make_vulkan_driver(const DriverOptions& options) {
  return vulkan::make_driver(options, nullptr);
}

}  // namespace plait::backend
