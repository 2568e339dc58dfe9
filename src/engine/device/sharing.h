// What the engines of one process have in common: threads, devices and memory.
#pragma once
#include <functional>
#include <memory>

#include "engine/device/device.h"
#include "plait/memory_plan.h"

namespace plait::engine {

// While some engine holds the result, others with the same options for hardware get it too. Those
// with other options still share its threads, if they ask for as many.
std::shared_ptr<Device> shared_device(const EngineConfig& config);

void stop_sharing(const Device& device);  // It may be lost, so later engines open their own.

// Gives host_budget(), or as much of it as the claims of this process's engines leave.
Budget unclaimed_budget(const EngineConfig& config, const Device& device);

// Keeps an engine's memory out of the budgets of later ones. Free memory does not show it, since a
// KV cache becomes resident only as it fills.
class MemoryClaim {
 public:
  MemoryClaim() = default;
  ~MemoryClaim();
  MemoryClaim(const MemoryClaim&) = delete;
  MemoryClaim& operator=(const MemoryClaim&) = delete;

  // Claims what `plan` gives. No other claim is made while it runs. Call this at most once.
  void make(const Device& device, const std::function<MemoryPlan()>& plan);

 private:
  int process_ = 0;  // It is 0 until the claim is made.
};

}  // namespace plait::engine
