// CUDA behind gpu/driver.h.
#include <algorithm>
#include <cstring>
#include <optional>
#include <thread>
#include <utility>

#include "backend/cuda/fatbins.h"
#include "backend/cuda/graph.h"
#include "backend/cuda/memory.h"
#include "backend/cuda/nvml.h"
#include "backend/gpu/roofline.h"

namespace plait::backend {
namespace cuda {
namespace {

// Opens no context, which would take seconds, and memory on cards that others use. So all memory
// counts as free.
gpu::DeviceInfo inspect(const Api& cu, CUdevice device, const gpu::DriverOptions& options) {
  const auto attribute = [&](CUdevice_attribute which) {
    int value = 0;
    cu.require(cu.cuDeviceGetAttribute(&value, which, device), "describe a GPU");
    return value;
  };
  std::array<char, 256> name{};
  cu.require(cu.cuDeviceGetName(name.data(), name.size() - 1, device), "name a GPU");
  const bool is_integrated = attribute(CU_DEVICE_ATTRIBUTE_INTEGRATED) != 0;
  gpu::DeviceInfo info{
      .name = name.data(),
      .driver = "CUDA " + cu.version,
      .kind = is_integrated ? gpu::DeviceKind::integrated : gpu::DeviceKind::discrete,
      .shares_host_memory = is_integrated,
      .max_buffer_bytes =
          options.max_buffer_bytes / gpu::kBindingAlignment * gpu::kBindingAlignment,
      .features = gpu::Features::integer_dot,
      .subgroup_size = attribute(CU_DEVICE_ATTRIBUTE_WARP_SIZE),
      .cores = attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
      .max_shared_bytes = attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)};
  size_t total = 0;
  cu.require(cu.cuDeviceTotalMem(&total, device), "measure the GPU's memory");
  info.total_bytes = info.free_bytes = static_cast<std::int64_t>(total);
  CUuuid uuid{};
  cu.cuDeviceGetUuid(&uuid, device);
  std::memcpy(info.uuid.data(), uuid.bytes, info.uuid.size());

  const int major = attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
  const int minor = attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  const std::span<const int> built = embedded_architectures();
  if (10 * major + minor < built.front()) {
    info.problem = fmt::format("its compute capability is {}.{}, and this build needs {}.{}", major,
                               minor, built.front() / 10, built.front() % 10);
  }
  // The card runs what was built for the newest architecture that is not past its own.
  for (const int each : built) {
    if (each > 10 * major + minor) break;
    if (each >= 75) info.features = gpu::Features::tensor_cores;
    if (each >= 80) info.features = gpu::Features::native;
  }
  info.features = std::clamp(options.max_features, gpu::Features::integer_dot, info.features);
  return info;
}

// The GTX 16 series has the instructions of compute capability 7.5, but no tensor cores to run
// them.
bool may_lack_tensor_cores(const Api& cu, CUdevice device) {
  int major = 0;
  cu.cuDeviceGetAttribute(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device);
  return major == 7;
}

void measure_memory(const Context& context, gpu::DeviceInfo& info) {
  const Context::Scope scope(context);
  size_t free = 0;
  size_t total = 0;
  context.cu.require(context.cu.cuMemGetInfo(&free, &total), "measure the GPU's memory");
  info.total_bytes = static_cast<std::int64_t>(total);
  // A Jetson's driver counts the file cache as used. There the host's budget is the one to go by.
  info.free_bytes = static_cast<std::int64_t>(info.shares_host_memory ? total : free);
}

class CudaDevice final : public gpu::Device {
 public:
  CudaDevice(const Api& cu, CUdevice device, gpu::DeviceInfo info,
             std::chrono::milliseconds patience)
      : info_(std::move(info)),
        context_(cu, device, info_.name),
        modules_(context_),
        patience_(patience) {
    const Context::Scope scope(context_);
    CUstream stream = nullptr;
    cu.require(cu.cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING), "open " + info_.name);
    stream_ = context_.own(stream, cu.cuStreamDestroy);
    for (Owned<CUevent>& owned : ends_) {
      CUevent event = nullptr;
      cu.require(cu.cuEventCreate(&event, CU_EVENT_DISABLE_TIMING), "open " + info_.name);
      owned = context_.own(event, cu.cuEventDestroy);
    }
    measure_memory(context_, info_);
  }

  ~CudaDevice() override { gpu::wait_to_free(*this, context_.health); }

  const gpu::DeviceInfo& info() const override { return info_; }
  void avoid_tensor_cores() { info_.features = gpu::Features::integer_dot; }

  std::unique_ptr<gpu::Buffer> allocate(std::int64_t bytes, gpu::Memory memory,
                                        std::string_view purpose) override {
    context_.health.check();
    return std::make_unique<Allocation>(context_, *this, bytes, memory, purpose);
  }

  std::unique_ptr<gpu::Recording> record(std::span<const gpu::Command> commands) override {
    context_.health.check();
    gpu::check_commands(commands);
    return std::make_unique<Graph>(context_, *this, modules_, commands);
  }

  void submit(const gpu::Recording& recording) override {
    context_.health.check();
    const Context::Scope scope(context_);
    is_busy_ = true;
    lose_unless(
        context_.cu.cuGraphLaunch(static_cast<const Graph&>(recording).handle(), stream_.get()));
    lose_unless(
        context_.cu.cuEventRecord(ends_[submissions_++ % ends_.size()].get(), stream_.get()));
  }

  void wait() override {
    if (std::exchange(is_busy_, false)) {
      poll([&] { return context_.cu.cuStreamQuery(stream_.get()); });
    }
    context_.health.check();
  }

  void wait_for_all_but(int latest) override {
    context_.health.check();
    const size_t spared = std::min<size_t>(latest, ends_.size() - 1);
    if (!is_busy_ || spared >= submissions_) return;
    CUevent end = ends_[(submissions_ - 1 - spared) % ends_.size()].get();
    poll([&] { return context_.cu.cuEventQuery(end); });
  }

 private:
  // CUDA's own waits have no time limit. This one spins for as long as a quick step takes.
  void poll(const std::function<CUresult()>& query) {
    using namespace std::chrono_literals;
    const Context::Scope scope(context_);
    const auto start = std::chrono::steady_clock::now();
    CUresult result = CUDA_SUCCESS;
    while ((result = query()) == CUDA_ERROR_NOT_READY) {
      const auto waited = std::chrono::steady_clock::now() - start;
      if (waited > patience_) {
        is_busy_ = false;
        context_.health.give_up(patience_);
      }
      if (waited < 10ms) {
        std::this_thread::yield();
      } else {
        std::this_thread::sleep_for(100us);
      }
    }
    lose_unless(result);
  }

  // A kernel's fault spoils the context for good.
  void lose_unless(CUresult result) {
    if (result != CUDA_SUCCESS) context_.health.lose(context_.cu.describe(result));
  }

  gpu::DeviceInfo info_;
  Context context_;
  Modules modules_;
  Owned<CUstream> stream_;
  std::array<Owned<CUevent>, 16>
      ends_;  // A ring, with an event after each of the last submissions.
  size_t submissions_ = 0;
  std::chrono::milliseconds patience_;
  bool is_busy_ = false;
};

class CudaDriver final : public gpu::Driver {
 public:
  explicit CudaDriver(gpu::DriverOptions options) : options_(std::move(options)) {}

  gpu::DeviceList list() override {
    gpu::DeviceList found = list_without_memory();
    for (gpu::DeviceInfo& info : found.devices) {
      if (!info.shares_host_memory) {
        info.free_bytes = nvml_free_bytes(info.uuid).value_or(info.total_bytes);
      }
    }
    return found;
  }

  std::unique_ptr<gpu::Device> open(int index, gpu::Features limit) override {
    const gpu::DeviceList found = list_without_memory();
    gpu::check_can_open("CUDA", found, index);
    gpu::DeviceInfo info = found.devices[index];
    info.features = std::clamp(limit, gpu::Features::integer_dot, info.features);
    auto device =
        std::make_unique<CudaDevice>(*cu_, handles_[index], info, options_.patience_for(info.kind));
    // Both kinds of kernel give the same bits, so this timing changes no result.
    if (info.features == gpu::Features::tensor_cores &&
        may_lack_tensor_cores(*cu_, handles_[index]) && !gpu::has_fast_tensor_cores(*device)) {
      device->avoid_tensor_cores();
    }
    return device;
  }

 private:
  static std::string as_reason(const Error& error) {
    std::string reason = error.what();
    if (reason.ends_with('.')) reason.pop_back();
    return reason;
  }

  gpu::DeviceList list_without_memory() {
    try {
      if (!cu_) cu_.emplace();
      int count = 0;
      cu_->require(cu_->cuDeviceGetCount(&count), "count the GPUs");
      if (count == 0) fail("NVIDIA's driver found no GPU");
      handles_.resize(count);
      gpu::DeviceList found;
      for (int index = 0; index < count; ++index) {
        cu_->require(cu_->cuDeviceGet(&handles_[index], index), "list the GPUs");
        found.devices.push_back(inspect(*cu_, handles_[index], options_));
      }
      return found;
    } catch (const Error& error) {
      return {.problem = as_reason(error)};
    }
  }

  gpu::DriverOptions options_;
  std::optional<Api> cu_;
  std::vector<CUdevice> handles_;  // The devices of the last listing.
};

}  // namespace
}  // namespace cuda

std::unique_ptr<gpu::Driver> gpu::make_cuda_driver(const DriverOptions& options) {
  return std::make_unique<cuda::CudaDriver>(options);
}

}  // namespace plait::backend
