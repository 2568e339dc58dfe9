// Which GPU an engine takes, if any.
#pragma once
#include <chrono>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "backend/backend.h"
#include "backend/gpu/driver.h"
#include "backend/matmul_times.h"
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

  // Only `auto` uses the rest.
  std::function<backend::MatmulTimes(backend::Backend&)> time_matmuls;
  std::vector<std::string> probe_command;  // If it is empty, GPUs are probed in this process.
  std::filesystem::path verdict_folder;    // If it is empty, nothing is remembered.
  // It must allow a driver to compile every kernel, on a slow CPU.
  std::chrono::milliseconds probe_limit = std::chrono::seconds(60);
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

struct GpuRequest {
  std::string_view device;  // It is --device, but not the CPU.
  std::string_view cpu_kernels;
  bool must_beat_cpu = true;  // Only `auto` compares them.
  LocalRank local_rank;
};

// Opens the best GPU that `request` allows and that passes its self-check, and logs why. If there
// is none, `auto` gives nothing and the others throw an Error.
std::optional<Gpu> choose_gpu(const GpuRequest& request, const Gpus& gpus, ThreadPool& pool);

}  // namespace plait::engine
