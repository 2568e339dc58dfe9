#include "backend/cuda/api.h"

#include "base/error.h"
#include "base/shared_library.h"

#define PLAIT_QUOTE(name) #name

namespace plait::backend::cuda {

Api::Api() {
  const SharedLibrary library(SystemLibrary::cuda);
  library.bind(cuDriverGetVersion, "cuDriverGetVersion");
  int number = 0;
  cuDriverGetVersion(&number);
  version = fmt::format("{}.{}", number / 1000, number % 1000 / 10);
  if (number / 1000 < CUDA_VERSION / 1000) {
    fail(
        "NVIDIA's driver is for CUDA {}, and this build needs {}. Update it, or build with its "
        "nvcc",
        version, CUDA_VERSION / 1000);
  }

#define PLAIT_BIND(name) library.bind(name, PLAIT_QUOTE(name));
  PLAIT_CUDA_FUNCTIONS(PLAIT_BIND)
#undef PLAIT_BIND

  const CUresult result = cuInit(0);
  if (result == CUDA_ERROR_NO_DEVICE) fail("NVIDIA's driver found no GPU");
  if (result != CUDA_SUCCESS) fail("NVIDIA's driver did not start: {}", describe(result));
}

std::string Api::describe(CUresult result) const {
  const char* text = nullptr;
  cuGetErrorString(result, &text);
  return fmt::format("{} (CUDA error {})", text ? text : "unknown", static_cast<int>(result));
}

void Api::require(CUresult result, std::string_view action) const {
  if (result != CUDA_SUCCESS) fail("CUDA could not {}: {}.", action, describe(result));
}

}  // namespace plait::backend::cuda
