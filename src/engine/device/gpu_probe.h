// Lists, self-checks and times GPUs in a child process, so that a driver that crashes or hangs
// does not take the engine with it. The child is the plait executable, with a hidden argument.
#pragma once
#include <functional>
#include <span>

#include "engine/device/gpu_choice.h"

namespace plait::engine {

// The CPU that a GPU is compared with.
struct CpuSide {
  int threads;
  std::string kernels;
};

struct Probe {
  enum class Status {
    passed,
    faulty,       // It gave wrong results, or crashed. Kernels of a lower level may work.
    hung,         // It passed the time limit.
    unavailable,  // It gave an error that may pass, as when another program fills its memory.
  };

  Status status = Status::passed;
  std::string fault;
  double speedup = 0;  // Over the CPU.
};

backend::gpu::DeviceList list_in_child(const Gpus& gpus, const Gpus::Driver& driver);

Probe probe_in_child(const Gpus& gpus, const Gpus::Driver& driver, int index,
                     backend::gpu::Features features, const CpuSide& cpu);

// main() calls this first, with the arguments after the program's name. In a child it answers and
// exits. Otherwise it notes that this executable can be the child.
void serve_gpu_probe(std::span<const std::string> arguments,
                     const std::function<Gpus()>& make_gpus = system_gpus);

// Gives this executable, or the plait that was built or installed with this library, or nothing.
std::vector<std::string> gpu_probe_command();

}  // namespace plait::engine
