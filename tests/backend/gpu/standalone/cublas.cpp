// This declares what it calls, so that a binary built with no CUDA toolkit can measure it too.
#include "backend/gpu/standalone/cublas.h"

#include <algorithm>
#include <chrono>

#include "backend/rig.h"
#include "base/error.h"
#include "base/half.h"
#include "base/shared_library.h"

namespace plait::backend {
namespace {

constexpr int kHalf = 2;        // CUDA_R_16F
constexpr int kFloatSums = 68;  // CUBLAS_COMPUTE_32F
constexpr int kAnyMethod = -1;  // CUBLAS_GEMM_DEFAULT

// The arguments must have the very types that the function takes.
template <class... Arguments>
void call(const SharedLibrary& library, const char* name, Arguments... arguments) {
  int (*function)(Arguments...) = nullptr;
  library.bind(function, name);
  if (const int status = function(arguments...); status != 0) fail("{} gave {}", name, status);
}

int cuda_device_like(const SharedLibrary& cuda, const gpu::DeviceInfo& info) {
  int count = 0;
  call(cuda, "cuInit", 0U);
  call(cuda, "cuDeviceGetCount", &count);
  for (int index = 0; index < count; ++index) {
    int device = 0;
    std::array<std::uint8_t, 16> uuid{};
    call(cuda, "cuDeviceGet", &device, index);
    call(cuda, "cuDeviceGetUuid_v2", uuid.data(), device);
    if (uuid == info.uuid) return device;
  }
  fail("CUDA does not know this device");
}

// The entries are random, because constants draw less power and so let a card run faster.
std::uint64_t random_matrix(const SharedLibrary& cuda, size_t elements) {
  std::vector<Half> halves(elements);
  std::ranges::transform(random_floats(elements, 1), halves.begin(), to_half);
  std::uint64_t address = 0;
  call(cuda, "cuMemAlloc_v2", &address, 2 * elements);
  call(cuda, "cuMemcpyHtoD_v2", address, halves.data(), 2 * elements);
  return address;
}

}  // namespace

double cublas_ops_per_second(const gpu::DeviceInfo& info, int tokens, int outputs, int inputs) {
  constexpr int kGemms = 20;
  const SharedLibrary cuda(std::vector<std::string>{"libcuda.so.1"});
  const int device = cuda_device_like(cuda, info);
  const SharedLibrary cublas(
      std::vector<std::string>{"libcublas.so", "/usr/local/cuda/lib64/libcublas.so",
                               "libcublas.so.13", "libcublas.so.12", "libcublas.so.11"});
  void* context = nullptr;
  call(cuda, "cuDevicePrimaryCtxRetain", &context, device);
  call(cuda, "cuCtxPushCurrent_v2", context);
  const std::shared_ptr<void> release(nullptr, [&](void* /*nothing*/) {
    call(cuda, "cuCtxPopCurrent_v2", &context);
    call(cuda, "cuDevicePrimaryCtxRelease_v2", device);
  });
  void* handle = nullptr;
  call(cublas, "cublasCreate_v2", &handle);
  const std::uint64_t weights = random_matrix(cuda, static_cast<size_t>(outputs) * inputs);
  const std::uint64_t in = random_matrix(cuda, static_cast<size_t>(tokens) * inputs);
  const std::uint64_t out = random_matrix(cuda, static_cast<size_t>(tokens) * outputs);

  const float one = 1;
  const float zero = 0;
  double best = 0;
  for (int pass = 0; pass < 10; ++pass) {
    const auto start = std::chrono::steady_clock::now();
    for (int matmul = 0; matmul < kGemms; ++matmul) {
      call(cublas, "cublasGemmEx", handle, /*transposed*/ 1, 0, outputs, tokens, inputs, &one,
           weights, kHalf, inputs, in, kHalf, inputs, &zero, out, kHalf, outputs, kFloatSums,
           kAnyMethod);
    }
    call(cuda, "cuCtxSynchronize");
    const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
    best = std::max(best, 2.0 * kGemms * tokens * outputs * inputs / taken.count());
  }
  call(cublas, "cublasDestroy_v2", handle);
  for (const std::uint64_t matrix : {weights, in, out}) call(cuda, "cuMemFree_v2", matrix);
  return best;
}

}  // namespace plait::backend
