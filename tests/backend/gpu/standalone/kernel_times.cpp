// Times each kernel with no help from a driver: it notes the dispatches of a step, and then runs
// those of one kind alone, one after another. They read each layer's weights in turn, so a cache
// hides nothing.
#include <algorithm>
#include <cstdio>
#include <map>
#include <tuple>

#include "backend/gpu/gpu_backend.h"
#include "backend/gpu/standalone/benchmark.h"
#include "backend/gpu/standalone/streams.h"
#include "base/error.h"

namespace plait::backend {
namespace {

class NotingDevice final : public gpu::Device {
 public:
  explicit NotingDevice(std::shared_ptr<gpu::Device> inner) : inner_(std::move(inner)) {}

  const gpu::DeviceInfo& info() const override { return inner_->info(); }
  std::unique_ptr<gpu::Buffer> allocate(std::int64_t bytes, gpu::Memory memory,
                                        std::string_view purpose) override {
    return inner_->allocate(bytes, memory, purpose);
  }
  std::unique_ptr<gpu::Recording> record(std::span<const gpu::Command> commands) override {
    auto noted = std::make_unique<Noted>();
    noted->inner = inner_->record(commands);
    noted->commands.assign(commands.begin(), commands.end());
    return noted;
  }
  void submit(const gpu::Recording& recording) override {
    const auto& noted = static_cast<const Noted&>(recording);
    inner_->submit(*noted.inner);
    if (notes_ == nullptr) return;
    for (const gpu::Command& command : noted.commands) {
      if (const auto* dispatch = std::get_if<gpu::Dispatch>(&command)) notes_->push_back(*dispatch);
    }
  }
  void wait() override { inner_->wait(); }

  std::vector<gpu::Dispatch> dispatches_of(const std::function<void()>& work) {
    std::vector<gpu::Dispatch> notes;
    notes_ = &notes;
    work();
    notes_ = nullptr;
    return notes;
  }

 private:
  struct Noted final : gpu::Recording {
    std::unique_ptr<gpu::Recording> inner;
    std::vector<gpu::Command> commands;
  };

  std::shared_ptr<gpu::Device> inner_;
  std::vector<gpu::Dispatch>* notes_ = nullptr;
};

// Matrices of one grid differ in the size of what is bound.
std::string kind_of(const gpu::Dispatch& dispatch) {
  std::string constants;
  for (const std::uint32_t each : dispatch.constants) constants += fmt::format(" {}", each);
  std::int64_t bytes = 0;
  for (const gpu::Range& binding : dispatch.bindings) bytes = std::max(bytes, binding.bytes);
  return fmt::format("{}{}, grid {}x{}x{}, up to {} KiB", dispatch.kernel, constants,
                     dispatch.groups[0], dispatch.groups[1], dispatch.groups[2], bytes / 1024);
}

// A recording is kept short for the watchdog's sake, yet long enough to hide the cost of the wait.
double seconds_each(gpu::Device& device, const std::vector<gpu::Dispatch>& alike) {
  const size_t count = device.info().kind == gpu::DeviceKind::software ? 1 : 32;
  std::vector<gpu::Command> commands;
  for (size_t at = 0; at < count; ++at) {
    commands.insert(commands.end(), {alike[at * alike.size() / count], gpu::Barrier{}});
  }
  const auto recording = device.record(commands);
  const auto run = [&] {
    device.submit(*recording);
    device.wait();
  };
  run();
  return median_seconds_of(run, 0.02) / static_cast<double>(count);
}

}  // namespace

void time_kernels(const std::shared_ptr<gpu::Device>& device, ThreadPool& pool) {
  const auto noting = std::make_shared<NotingDevice>(device);
  const auto backend = make_gpu_backend(noting, pool);
  const LlamaShape shape = shape_for(*backend, device->info());
  std::vector<Workload> workloads = workloads_for(shape);
  workloads.resize(kMainWorkloads);
  Streams streams(*backend, device->info(), shape, workloads);
  for (const Workload& work : workloads) {
    if (!streams.holds(work)) continue;
    streams.fill_cache();  // Kernels that ran out of order have spoiled it.
    const double step_seconds = streams.median_seconds(work);
    std::map<std::string, std::vector<gpu::Dispatch>> kinds;
    for (const gpu::Dispatch& dispatch : noting->dispatches_of([&] { streams.step(work); })) {
      kinds[kind_of(dispatch)].push_back(dispatch);
    }
    std::vector<std::tuple<double, size_t, std::string>> rows;
    double sum = 0;
    for (const auto& [kind, alike] : kinds) {
      rows.emplace_back(seconds_each(*device, alike) * static_cast<double>(alike.size()),
                        alike.size(), kind);
      sum += std::get<0>(rows.back());
    }
    std::ranges::sort(rows, std::greater());
    std::printf("  %s: %.3f ms a step, and %.3f for its kernels one by one\n", work.name().c_str(),
                1000 * step_seconds, 1000 * sum);
    for (const auto& [seconds, count, kind] : rows) {
      std::printf("    %5.1f%%%6zu x%10.1f us   %s\n", 100 * seconds / sum, count,
                  1e6 * seconds / static_cast<double>(count), kind.c_str());
    }
  }
}

}  // namespace plait::backend
