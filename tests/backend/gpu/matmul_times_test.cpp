// The benchmark by which `auto` chooses, on a real driver.
#include "backend/matmul_times.h"

#include <gtest/gtest.h>

#include <cmath>

#include "backend/gpu/devices.h"
#include "backend/gpu/gpu_backend.h"

namespace plait::backend {
namespace {

TEST(MatmulTimes, AreMeasuredOnAGpu) {
  const TestDevice opened = open_test_device();
  SKIP_WITHOUT_GPU(opened);
  ThreadPool pool(1);
  const MatmulTimes times = time_matmuls(*make_gpu_backend(opened.device, pool), 64, 64);
  for (const double seconds : {times.decode, times.prefill}) {
    EXPECT_TRUE(seconds > 0 && std::isfinite(seconds));
  }
}

}  // namespace
}  // namespace plait::backend
