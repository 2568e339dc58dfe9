// The baseline for prefill on NVIDIA's cards.
#pragma once
#include "backend/gpu/driver.h"

namespace plait::backend {

// Measures cuBLAS's ops per second on a GEMM of half floats with sums in floats. A multiply-add
// counts as two. Throws if cuBLAS cannot be opened, or does not know the device.
double cublas_ops_per_second(const gpu::DeviceInfo& info, int tokens, int outputs, int inputs);

}  // namespace plait::backend
