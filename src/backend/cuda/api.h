// The functions of NVIDIA's driver, found at run time.
#pragma once
#include <cuda.h>

#include <string>
#include <string_view>

// cuda.h turns most of these names into those of their current versions.
#define PLAIT_CUDA_FUNCTIONS(X)  \
  X(cuCtxPopCurrent)             \
  X(cuCtxPushCurrent)            \
  X(cuDeviceGet)                 \
  X(cuDeviceGetAttribute)        \
  X(cuDeviceGetCount)            \
  X(cuDeviceGetName)             \
  X(cuDeviceGetUuid)             \
  X(cuDevicePrimaryCtxRelease)   \
  X(cuDevicePrimaryCtxRetain)    \
  X(cuDeviceTotalMem)            \
  X(cuDriverGetVersion)          \
  X(cuFuncSetAttribute)          \
  X(cuEventCreate)               \
  X(cuEventDestroy)              \
  X(cuEventQuery)                \
  X(cuEventRecord)               \
  X(cuGetErrorString)            \
  X(cuGraphAddEmptyNode)         \
  X(cuGraphAddKernelNode)        \
  X(cuGraphAddMemcpyNode)        \
  X(cuGraphAddMemsetNode)        \
  X(cuGraphCreate)               \
  X(cuGraphDestroy)              \
  X(cuGraphExecDestroy)          \
  X(cuGraphInstantiateWithFlags) \
  X(cuGraphLaunch)               \
  X(cuInit)                      \
  X(cuMemAlloc)                  \
  X(cuMemFree)                   \
  X(cuMemFreeHost)               \
  X(cuMemGetInfo)                \
  X(cuMemHostAlloc)              \
  X(cuMemHostGetDevicePointer)   \
  X(cuModuleGetFunction)         \
  X(cuModuleLoadData)            \
  X(cuModuleUnload)              \
  X(cuStreamCreate)              \
  X(cuStreamDestroy)             \
  X(cuStreamQuery)

namespace plait::backend::cuda {

struct Api {
  Api();  // Loads and starts the driver, or throws.

  std::string describe(CUresult result) const;

  // Throws "CUDA could not `action`: ..." unless `result` is a success.
  void require(CUresult result, std::string_view action) const;

  std::string version;  // "12.4"

#define PLAIT_DECLARE(name) decltype(&::name) name = nullptr;  // NOLINT(bugprone-macro-parentheses)
  PLAIT_CUDA_FUNCTIONS(PLAIT_DECLARE)
#undef PLAIT_DECLARE
};

}  // namespace plait::backend::cuda
