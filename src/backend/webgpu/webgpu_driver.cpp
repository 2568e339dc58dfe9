// The driver for browsers. It asks for no more than WebGPU's default limits. Whatever waits here
// suspends the stack, so the export that led to it must have been made with WebAssembly.promising.
#include <algorithm>
#include <utility>

#include "backend/webgpu/api.h"
#include "backend/webgpu/recording.h"

namespace plait::backend {
namespace webgpu {
namespace {
using gpu::Features;

constexpr std::int64_t kMaxBindingBytes = 128 * kMiB;

class Device final : public gpu::Device {
 public:
  Device(int handle, gpu::DeviceInfo info, const Extensions& extensions)
      : context_(handle, std::move(info), extensions) {}

  const gpu::DeviceInfo& info() const override { return context_.info; }

  std::unique_ptr<gpu::Buffer> allocate(std::int64_t bytes, gpu::Memory memory,
                                        std::string_view purpose) override {
    context_.health.check();
    gpu::check_buffer_size(info(), bytes, purpose);
    return std::make_unique<Buffer>(context_, bytes, memory, purpose);
  }

  std::unique_ptr<gpu::Recording> record(std::span<const gpu::Command> commands) override {
    context_.health.check();
    gpu::check_commands(commands);
    return std::make_unique<Recording>(context_, commands);
  }

  void submit(const gpu::Recording& recording) override {
    context_.health.check();
    if (webgpu_submit(static_cast<const Recording&>(recording).id())) context_.await();
  }

  void wait() override { wait_for_all_but(0); }

  void wait_for_all_but(int latest) override {
    context_.health.check();
    if (webgpu_wait(context_.device(), latest)) context_.await();
  }

 private:
  Context context_;
};

class Driver final : public gpu::Driver {
 public:
  explicit Driver(gpu::DriverOptions options) : options_(std::move(options)) {}

  // A browser offers one adapter.
  gpu::DeviceList list() override {
    if (!webgpu_describe(&adapter_)) {
      return {.problem = "waiting for WebGPU needs JSPI, which this JavaScript engine lacks"};
    }
    if (webgpu_await() < 0) return {.problem = last_failure()};
    return {.devices = {info_at(options_.max_features)}};
  }

  std::unique_ptr<gpu::Device> open(int index, Features limit) override {
    gpu::check_can_open("WebGPU", list(), index);
    const gpu::DeviceInfo info = info_at(std::min(limit, options_.max_features));
    const Extensions extensions{info.features == Features::integer_dot, info.subgroup_size};
    webgpu_open(info.subgroup_size > 0,
                static_cast<double>(options_.patience_for(info.kind).count()));
    const int device = webgpu_await();
    if (device < 0) fail("Cannot use {} through WebGPU: {}.", info.name, last_failure());
    return std::make_unique<Device>(device, info, extensions);
  }

 private:
  // Some browsers have the packed dot product and no subgroups.
  gpu::DeviceInfo info_at(Features limit) const {
    const bool has_dot = adapter_.has_packed_dot != 0 && limit >= Features::integer_dot;
    const int subgroup_size = limit >= Features::subgroups ? adapter_.subgroup_size : 0;
    const std::int64_t memory = adapter_.memory_mib * kMiB;
    const std::int64_t max_buffer_bytes = std::min(options_.max_buffer_bytes, kMaxBindingBytes);
    return {.name = adapter_.name.data(),
            .driver = "WebGPU",
            .kind = static_cast<gpu::DeviceKind>(adapter_.kind),
            .total_bytes = memory,
            .free_bytes = memory,
            .max_buffer_bytes = max_buffer_bytes - max_buffer_bytes % gpu::kBindingAlignment,
            .features = has_dot             ? Features::integer_dot
                        : subgroup_size > 0 ? Features::subgroups
                                            : Features::baseline,
            .subgroup_size = subgroup_size};
  }

  gpu::DriverOptions options_;
  AdapterFacts adapter_{};
};

}  // namespace
}  // namespace webgpu

std::unique_ptr<gpu::Driver> gpu::make_webgpu_driver(const DriverOptions& options) {
  return std::make_unique<webgpu::Driver>(options);
}

}  // namespace plait::backend
