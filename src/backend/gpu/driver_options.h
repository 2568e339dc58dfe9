// Switches for testing the drivers, and for working around a faulty one.
#pragma once
#include <chrono>
#include <filesystem>
#include <optional>

#include "backend/gpu/driver.h"
#include "base/units.h"

namespace plait::backend::gpu {

struct DriverOptions {
  // PLAIT_GPU_FEATURES: baseline, subgroups, integer_dot, matrix_units (tensor cores) or native.
  Features max_features = Features::native;
  // PLAIT_GPU_MAX_BUFFER. Past 2 GiB, offsets no longer fit the signed integers of some drivers.
  std::int64_t max_buffer_bytes = 2 * kGiB - kBindingAlignment;
  // PLAIT_GPU_TIMEOUT, in seconds: the longest wait(). If unset, patience_for() chooses.
  std::optional<std::chrono::milliseconds> patience;
  // PLAIT_VULKAN_SUBGROUP: the size to ask for, where a device has several. 0 leaves the choice.
  int subgroup_size = 0;
  // PLAIT_VULKAN_VALIDATE=1. A message from the validation layer then stops the process.
  bool validate = false;
  // PLAIT_VULKAN_VALIDATE=2 adds GPU-assisted validation, which checks each access of a kernel.
  bool validate_accesses = false;
  // Compiled pipelines are cached here between runs, unless it is empty.
  std::filesystem::path cache_folder;

  static DriverOptions from_environment();  // Throws UsageError.

  std::chrono::milliseconds patience_for(DeviceKind kind) const;
};

std::string_view name_of(Features features);

std::unique_ptr<Driver> make_vulkan_driver(const DriverOptions& options);
std::unique_ptr<Driver> make_cuda_driver(const DriverOptions& options);
std::unique_ptr<Driver> make_webgpu_driver(const DriverOptions& options);  // Only if kIsWeb.

}  // namespace plait::backend::gpu
