#include "engine/device/sharing.h"

#include <algorithm>
#include <atomic>
#include <map>
#include <mutex>
#include <optional>

#include "base/machine.h"
#include "base/process.h"
#include "engine/device/shared_gpu.h"

namespace plait::engine {
namespace {

struct ClaimedBytes {
  const Device* device;
  std::int64_t host = 0;
  std::int64_t gpu = 0;
};

struct ProcessShares {
  const int process = own_process_id();
  std::mutex opening;  // These two are held for long, and are taken before the next.
  std::mutex claiming;

  std::mutex mutex;  // It guards the rest.
  std::map<int, std::weak_ptr<ThreadPool>> pools;
  std::map<std::string, std::weak_ptr<Device>> devices;
  std::map<const MemoryClaim*, ClaimedBytes> claims;
  std::optional<FreeMemory> free_before_claims;
};

// It is never freed, since engines may outlive static objects. A forked child has none of its
// parent's threads, and starts afresh.
ProcessShares& process_shares() {
  static std::atomic<ProcessShares*> current = nullptr;
  for (ProcessShares* known = current;;) {
    if (known != nullptr && known->process == own_process_id()) return *known;
    auto fresh = std::make_unique<ProcessShares>();
    if (current.compare_exchange_strong(known, fresh.get())) return *fresh.release();
  }
}

std::string hardware_key(const EngineConfig& config, int threads) {
  // Only whether --gpu-layers is set, and whether it is 0, bears on the choice of a device.
  return fmt::format("{} {} {} {} {}", config.device, threads, cpu_kernels(),
                     std::min(config.gpu_layers.value_or(-1), 1),
                     config.gpu_memory_utilization.value_or(0));
}

Gpus gpus_for_sharing() {
  Gpus gpus = system_gpus();
  gpus.make_backend = [make = gpus.make_backend](std::shared_ptr<backend::gpu::Device> device,
                                                 ThreadPool& pool) {
    return make(share_among_threads(std::move(device)), pool);
  };
  return gpus;
}

}  // namespace

std::shared_ptr<Device> shared_device(const EngineConfig& config) {
  const int threads = threads_for(config);
  const std::string key = hardware_key(config, threads);
  ProcessShares& shares = process_shares();
  const std::lock_guard opening(shares.opening);
  std::unique_lock lock(shares.mutex);
  if (auto open = shares.devices[key].lock()) return open;
  std::shared_ptr<ThreadPool> pool = shares.pools[threads].lock();
  if (!pool) shares.pools[threads] = pool = std::make_shared<ThreadPool>(threads);
  lock.unlock();
  auto device = std::make_shared<Device>(config, gpus_for_sharing(), std::move(pool));
  lock.lock();
  shares.devices[key] = device;
  return device;
}

void stop_sharing(const Device& device) {
  ProcessShares& shares = process_shares();
  const std::lock_guard lock(shares.mutex);
  std::erase_if(shares.devices,
                [&](const auto& entry) { return entry.second.lock().get() == &device; });
}

Budget unclaimed_budget(const EngineConfig& config, const Device& device) {
  Budget budget = host_budget(config);
  const std::optional<FreeMemory> free_now = free_memory();
  ProcessShares& shares = process_shares();
  const std::lock_guard lock(shares.mutex);
  if (shares.claims.empty() || !shares.free_before_claims || !free_now) return budget;
  // More is free now only if something else has let go of memory since.
  std::int64_t left = std::max(shares.free_before_claims->bytes, free_now->bytes);
  for (const auto& [claim, bytes] : shares.claims) {
    left -= bytes.host;
    // A GPU's buffers are taken at once, so a device that is opened later sees them.
    if (bytes.device == &device) budget.claimed_gpu_bytes += bytes.gpu;
  }
  if (left < budget.bytes) {
    budget.bytes = std::max<std::int64_t>(left, 0);
    budget.source = "what this process's other engines leave";
  }
  return budget;
}

void MemoryClaim::make(const Device& device, const std::function<MemoryPlan()>& plan) {
  ProcessShares& shares = process_shares();
  const std::lock_guard claiming(shares.claiming);
  ClaimedBytes bytes{&device};
  for (const MemoryPlan::Place& place : plan().places) {
    if (place.rank > 0) continue;
    if (place.device != "cpu") bytes.gpu += place.total_bytes;
    if (place.device == "cpu" || place.is_shared) bytes.host += place.total_bytes;
  }
  const std::lock_guard lock(shares.mutex);
  if (shares.claims.empty()) shares.free_before_claims = free_memory();
  shares.claims.emplace(this, bytes);
  process_ = shares.process;
}

MemoryClaim::~MemoryClaim() {
  if (process_ != own_process_id()) return;
  ProcessShares& shares = process_shares();
  const std::lock_guard lock(shares.mutex);
  shares.claims.erase(this);
}

}  // namespace plait::engine
