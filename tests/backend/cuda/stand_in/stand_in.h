// A libcuda.so.1 with no GPU behind it. It runs the kernels' CUDA source on the CPU, and stops the
// process when it is misused. It shows logic, not what nvcc or a card would make of the code.
#pragma once
#include <cuda.h>

#include <cstdio>
#include <cstdlib>
#include <string>

namespace plait::stand_in {

inline int number_in(const char* variable, int otherwise) {
  const char* text = std::getenv(variable);
  return text != nullptr ? std::atoi(text) : otherwise;
}

// Tests that link with the library may change this between calls.
struct Machine {
  int driver_version = CUDA_VERSION;
  int gpus = 1;
  int capability = 87;
  int cores = 2;
  int max_shared_bytes = 99 << 10;  // No card of compute capability 8.0 or later has less.
  int warp_size = number_in("CUDA_STAND_IN_WARP_SIZE", 32);
  bool is_integrated = false;
  size_t total_bytes = size_t{4} << 30;
  size_t used_bytes = 0;
  int refused_allocations = 0;  // This many of the next ones fail, though there is room.
  bool has_nvml = true;
  // A full grid of a kernel that measures a peak is not run. It takes long if its name starts so.
  std::string slow_peak = "multiply";
  CUresult opening = CUDA_SUCCESS;  // Asking for a context returns this.
  CUresult loading = CUDA_SUCCESS;  // Loading a module returns this.
  // Launched work returns this. CUDA_ERROR_NOT_READY simulates a hang.
  CUresult running = CUDA_SUCCESS;

  // This counts allocations, modules, graphs, CUstreams and references to the context.
  int live_objects = 0;
  int graph_launches = 0;
  int contexts_opened = 0;
};

[[gnu::visibility("default")]] Machine& machine();

inline void expect(bool holds, const char* otherwise) {
  if (holds) return;
  std::fprintf(stderr, "CUDA stand-in: %s\n", otherwise);
  std::abort();
}

}  // namespace plait::stand_in
