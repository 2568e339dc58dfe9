// The hardware that an engine runs on: its threads, its back end and its memory budget.
#pragma once
#include <cstdint>
#include <functional>
#include <memory>
#include <string_view>

#include "backend/backend.h"
#include "base/thread_pool.h"
#include "plait/config.h"

namespace plait::engine {

struct Budget {
  std::int64_t bytes;
  std::string_view source;  // For messages: "--memory-limit".
};

// The least of --memory-limit, the cgroup's limit and free memory.
Budget host_budget(const EngineConfig& config);

std::string_view cpu_kernels();  // The instruction set: PLAIT_CPU_KERNELS's, or else the best.

// For tests and benchmarks, which bring their own back end.
using BackendFactory = std::function<std::unique_ptr<backend::Backend>(ThreadPool& pool)>;

class Device {
 public:
  explicit Device(const EngineConfig& config, const BackendFactory& make_backend = {});

  ThreadPool& pool() { return pool_; }
  int threads() const { return pool_.threads(); }
  backend::Backend& backend() const { return *backend_; }

 private:
  ThreadPool pool_;
  std::unique_ptr<backend::Backend> backend_;
};

}  // namespace plait::engine
