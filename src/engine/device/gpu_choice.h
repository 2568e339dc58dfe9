// Which GPU an engine takes, if any.
#pragma once
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "backend/backend.h"
#include "backend/gpu/driver.h"
#include "base/thread_pool.h"

namespace plait::engine {

// The ways to reach a GPU. Tests bring their own.
struct Gpus {
  struct Driver {
    std::string name;  // It is spelled as in --device.
    std::shared_ptr<backend::gpu::Driver> driver;
  };

  std::vector<Driver> drivers;  // For a card that several can use, the first is preferred.
  std::function<std::unique_ptr<backend::Backend>(std::shared_ptr<backend::gpu::Device>,
                                                  ThreadPool&)>
      make_backend;
  bool may_be_present = true;  // If it is false, `auto` loads no driver.
  std::optional<std::string> cuda_visible_devices;
};

std::optional<std::string> cuda_visible_devices();  // The variable of that name, if it is set.

Gpus system_gpus();

// Ranks on one machine take its GPUs in turn, and divide the budget of one that they share.
struct LocalRank {
  int index = 0;
  int count = 1;
};

struct Gpu {
  std::string name;  // "vulkan:0"
  backend::gpu::DeviceInfo info;
  std::unique_ptr<backend::Backend> backend;
  int ranks_on_it = 1;  // They divide its budget.
};

// Opens the best GPU that `wanted` allows and that passes its self-check, and logs why. `wanted` is
// --device, but not the CPU. If there is none, `auto` gives nothing and the others throw an Error.
std::optional<Gpu> choose_gpu(std::string_view wanted, const Gpus& gpus, ThreadPool& pool,
                              LocalRank local_rank = {});

}  // namespace plait::engine
