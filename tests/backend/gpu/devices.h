// The GPUs that tests run on: whatever is present, software drivers included.
#pragma once
#include <memory>
#include <string>

#include "backend/gpu/driver_options.h"

namespace plait::backend {

struct TestDevice {
  std::shared_ptr<gpu::Device> device;  // It is null if there is none.
  std::string absence;                  // It says why there is none.
};

// Returns the environment's options, with Vulkan's validation on and no cache of pipelines.
gpu::DriverOptions test_options();

// Opens the device that PLAIT_TEST_DEVICE names, such as cuda:0, or else vulkan:0.
TestDevice open_test_device(const gpu::DriverOptions& options = test_options());

}  // namespace plait::backend

#define SKIP_WITHOUT_GPU(test_device) \
  if (!(test_device).device) GTEST_SKIP() << "needs a GPU or lavapipe: " << (test_device).absence
