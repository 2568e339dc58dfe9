// How fast a GPU runs plait's own matmuls, from which follows how much work one submission may
// hold.
#pragma once
#include <chrono>
#include <functional>
#include <limits>

#include "backend/gpu/driver.h"

namespace plait::backend::gpu {

// Both are in multiply-adds per second. With the defaults, work counts as taking no time.
struct WorkRates {
  double integer = std::numeric_limits<double>::infinity();
  double floats = std::numeric_limits<double>::infinity();
};

using ReadClock = std::function<std::chrono::steady_clock::time_point()>;

// Times the GEMM kernels on growing matrices, so that a slow GPU is never given much. It takes 8
// MiB of the device's memory meanwhile.
WorkRates measure_work_rates(Device& device, const ReadClock& now = std::chrono::steady_clock::now);

}  // namespace plait::backend::gpu
