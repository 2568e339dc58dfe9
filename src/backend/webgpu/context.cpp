#include "backend/webgpu/context.h"

#include <new>
#include <utility>

#include "backend/gpu/kernel_interface.h"
#include "backend/webgpu/api.h"
#include "base/types.h"
#include "base/units.h"

namespace plait::backend::webgpu {

Handle::~Handle() { webgpu_free(id_); }

std::string last_failure() {
  std::array<char, 1024> text{};
  webgpu_failure(text.data(), text.size());
  return text.data();
}

Context::Context(int device, gpu::DeviceInfo its_info, const Extensions& extensions)
    : info(std::move(its_info)), health(info.name), device_(device), extensions_(extensions) {}

int Context::await() {
  const int result = webgpu_await();
  if (result < 0) health.lose(last_failure());
  return result;
}

std::unique_ptr<Handle> Context::allocate(std::int64_t bytes, std::string_view purpose) {
  webgpu_allocate(device(), round_up(bytes, gpu::kVectorBytes));
  if (const int buffer = await(); buffer != 0) return std::make_unique<Handle>(buffer);
  fail(
      "{} has no room for {} more for {}. WebGPU does not tell its memory, which was taken to be "
      "{}. Close other pages that use it, or lower gpuMemoryBytes.",
      info.name, format_bytes(bytes), purpose, format_bytes(info.total_bytes));
}

int Context::pipeline_for(const Shader& shader) {
  std::vector<std::uint32_t> key = shader.key();
  if (const auto found = pipelines_.find(key); found != pipelines_.end()) return found->second.id();
  const auto count = static_cast<int>(shader.ranges().size());
  std::uint32_t writable = 0;
  for (int at = 0; at < count; ++at) writable |= shader.ranges()[at].is_writable ? 1U << at : 0;
  const int pipeline = webgpu_pipeline(device(), shader.wgsl(extensions_).c_str(), count, writable);
  pipelines_.try_emplace(std::move(key), pipeline);
  return pipeline;
}

Buffer::Buffer(Context& context, std::int64_t bytes, gpu::Memory memory, std::string_view purpose)
    : context_(context), bytes_(bytes), purpose_(purpose) {
  if (memory == gpu::Memory::device) {
    on_device();
    return;
  }
  host_.reset(new (std::nothrow) std::byte[bytes]);
  if (!host_) gpu::fail_to_allocate(context.info, bytes, memory, purpose);
}

Buffer::~Buffer() {
  if (host_) webgpu_forget(context_.device(), host_.get(), bytes_);
}

int Buffer::on_device() const {
  if (!on_device_) on_device_ = context_.allocate(bytes_, purpose_);
  return on_device_->id();
}

}  // namespace plait::backend::webgpu
