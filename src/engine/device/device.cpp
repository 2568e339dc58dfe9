#include "engine/device/device.h"

#include <algorithm>
#include <cstdlib>

#include "backend/cpu/cpu_backend.h"
#include "backend/split/split_backend.h"
#include "base/error.h"
#include "base/heap.h"
#include "base/log.h"
#include "base/machine.h"
#include "base/platform.h"
#include "base/units.h"

namespace plait::engine {
namespace {

constexpr double kDefaultGpuUtilization = 0.85;

// A GPU's driver takes host memory for its libraries and its compiler, and GPU memory for kernels
// and recorded commands. A browser's is in another process, which leaves the staging of weights.
constexpr std::int64_t kDriverHostBytes = (kIsWeb ? 48 : 256) * kMiB;
constexpr std::int64_t kDriverGpuBytes = 64 * kMiB;
constexpr std::int64_t kMaxGpuHeadroomBytes = 512 * kMiB;

// Drivers round every buffer up, and recorded commands may outgrow their allowance.
std::int64_t usable_bytes(const Gpu& gpu) {
  const std::int64_t headroom = std::min(gpu.info.total_bytes / 16, kMaxGpuHeadroomBytes);
  return std::max<std::int64_t>(gpu.info.free_bytes - headroom, 0);
}

Budget gpu_budget(const EngineConfig& config, const Gpu& gpu) {
  // WebGPU tells no size. What its driver gives for one is a budget already.
  if (kIsWeb && !config.gpu_memory_utilization) return {gpu.info.total_bytes, "gpuMemoryBytes"};
  const auto allowed =
      static_cast<std::int64_t>(config.gpu_memory_utilization.value_or(kDefaultGpuUtilization) *
                                static_cast<double>(gpu.info.total_bytes));
  const std::int64_t usable = usable_bytes(gpu);
  if (usable < allowed) return {usable / gpu.ranks_on_it, "free memory"};
  return {allowed / gpu.ranks_on_it, "--gpu-memory-utilization"};
}

}  // namespace

int threads_for(const EngineConfig& config) {
  return config.threads ? *config.threads : usable_threads(allowed_cpus());
}

std::string_view cpu_kernels() {
  const char* named = std::getenv("PLAIT_CPU_KERNELS");
  return backend::choose_instruction_set(named != nullptr ? named : "").name;
}

Budget host_budget(const EngineConfig& config) {
  fit_heap_to_address_space_limit();
  const auto free = free_memory();
  if (config.memory_limit && (!free || *config.memory_limit <= free->bytes)) {
    return {*config.memory_limit, "--memory-limit"};
  }
  if (!free) fail("Cannot tell how much memory is free. Give --memory-limit.");
  return {free->bytes,
          free->limit.empty() ? "free memory" : fmt::format("what {} leaves", free->limit)};
}

Device::Device(const EngineConfig& config, const BackendFactory& make_backend, LocalRank local_rank)
    : pool_(std::make_shared<ThreadPool>(threads_for(config))) {
  if (make_backend) {
    backend_ = make_backend(*pool_);
  } else {
    choose(config, system_gpus(), local_rank);
  }
}

Device::Device(const EngineConfig& config, const Gpus& gpus, LocalRank local_rank)
    : pool_(std::make_shared<ThreadPool>(threads_for(config))) {
  choose(config, gpus, local_rank);
}

Device::Device(const EngineConfig& config, const Gpus& gpus, std::shared_ptr<ThreadPool> pool)
    : pool_(std::move(pool)) {
  choose(config, gpus, {});
}

void Device::choose(const EngineConfig& config, const Gpus& gpus, LocalRank local_rank) {
  backend_ = backend::make_cpu_backend(*pool_, cpu_kernels());
  std::optional<Gpu> gpu;
  if (!config.device.starts_with("cpu") && config.gpu_layers != 0) {
    // Whoever sets --gpu-layers wants a GPU, however slow.
    gpu = choose_gpu({config.device, cpu_kernels(), !config.gpu_layers, local_rank}, gpus, *pool_);
  }
  if (!gpu) {
    if (config.gpu_layers > 0) {
      fail("--gpu-layers is {}, but no GPU is in use. See `plait devices`, or leave it out.",
           *config.gpu_layers);
    }
    if (config.gpu_memory_utilization) {
      log::warning("--gpu-memory-utilization has no effect on the CPU. Use --memory-limit.");
    }
    return;
  }
  backend_ = backend::make_split_backend(std::move(backend_), std::move(gpu->backend));
  usable_gpu_bytes_ = usable_bytes(*gpu);
  places_[0].driver_bytes = kDriverHostBytes;
  const Budget budget = gpu_budget(config, *gpu);
  // However little a page allows the GPU, a model can run on the CPU.
  const std::int64_t allowance = kIsWeb ? std::min(kDriverGpuBytes, budget.bytes) : kDriverGpuBytes;
  places_.push_back({.device = gpu->name,
                     .budget = budget,
                     .is_shared = gpu->info.shares_host_memory,
                     .driver_bytes = allowance});
}

void Device::lead(const Wrap& wrap, std::vector<Place> others, std::int64_t transport_bytes) {
  backend_ = wrap(std::move(backend_));
  for (Place& place : others) places_.push_back(std::move(place));
  for (Place& place : places_) {
    if (!place.is_gpu()) place.driver_bytes += transport_bytes;
  }
}

std::vector<Place> Device::places(const Budget& host) const {
  std::vector<Place> places = places_;
  places[0].budget = host;
  const std::int64_t left = std::max<std::int64_t>(usable_gpu_bytes_ - host.claimed_gpu_bytes, 0);
  if (host.claimed_gpu_bytes > 0 && left < places[1].budget.bytes) {
    places[1].budget = {left, "what this process's other engines leave"};
  }
  return places;
}

}  // namespace plait::engine
