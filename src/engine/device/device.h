// The hardware that an engine runs on: its threads, its back end and its memory budgets.
#pragma once
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "backend/backend.h"
#include "base/thread_pool.h"
#include "engine/device/gpu_choice.h"
#include "plait/config.h"
#include "plait/error.h"

namespace plait::engine {

struct Budget {
  std::int64_t bytes;
  std::string source;                  // Messages name the limit by this, such as "--memory-limit".
  std::int64_t claimed_gpu_bytes = 0;  // Other engines hold this much of the process's GPU.
};

struct DoesNotFit : Error {
  using Error::Error;
};

// The main memory of one process, or the memory of its GPU.
struct Place {
  std::string device;  // It is spelled as in --device.
  Budget budget;
  bool is_shared = false;  // A GPU that uses main memory, whose budget it counts against too.
  int rank = 0;
  std::int64_t driver_bytes = 0;  // An allowance for what a GPU's driver or a transport takes here.

  bool is_gpu() const { return device != "cpu"; }
};

// Returns the smallest of --memory-limit, the cgroup's limit and free memory.
Budget host_budget(const EngineConfig& config);

int threads_for(const EngineConfig& config);
std::string_view cpu_kernels();  // The instruction set: PLAIT_CPU_KERNELS's, or else the best.

// Tests and benchmarks bring their own back end through this.
using BackendFactory = std::function<std::unique_ptr<backend::Backend>(ThreadPool& pool)>;

class Device {
 public:
  using Wrap = std::function<std::unique_ptr<backend::Backend>(std::unique_ptr<backend::Backend>)>;

  explicit Device(const EngineConfig& config, const BackendFactory& make_backend = {},
                  LocalRank local_rank = {});
  Device(const EngineConfig& config, const Gpus& gpus, LocalRank local_rank = {});
  Device(const EngineConfig& config, const Gpus& gpus, std::shared_ptr<ThreadPool> pool);

  // Makes this the first of several ranks. `others` are the places of the rest, in order. Each
  // rank's main memory gets an allowance of `transport_bytes`.
  void lead(const Wrap& wrap, std::vector<Place> others, std::int64_t transport_bytes = 0);

  // There is one place for each of the back end's footprints(). `host` is this process's budget.
  std::vector<Place> places(const Budget& host) const;

  ThreadPool& pool() { return *pool_; }
  int threads() const { return pool_->threads(); }
  backend::Backend& backend() const { return *backend_; }

 private:
  void choose(const EngineConfig& config, const Gpus& gpus, LocalRank local_rank);

  std::shared_ptr<ThreadPool> pool_;
  std::int64_t usable_gpu_bytes_ = 0;      // This was free when the GPU was opened.
  std::vector<Place> places_ = {{"cpu"}};  // places() fills in the first one's budget.
  std::unique_ptr<backend::Backend> backend_;
};

}  // namespace plait::engine
