// The stages of scripts/test-gpu that run a whole model. Each prints its results.
#pragma once
#include <functional>
#include <memory>

#include "backend/backend.h"
#include "backend/gpu/driver.h"
#include "base/thread_pool.h"

namespace plait::backend {

// Times each workload against the hardware's limits, and measures what the driver takes beyond the
// footprint. `free_bytes` says what is free on the device now.
void time_workloads(Backend& backend, const gpu::DeviceInfo& info,
                    const std::function<std::int64_t()>& free_bytes);

// Throws unless a row has the same bits in steps of many sizes, time after time, at real sizes.
void compare_bits(Backend& backend, const gpu::DeviceInfo& info);

// Runs each main workload once, through two layers, for an outside profiler.
void run_two_layers(Backend& backend, const gpu::DeviceInfo& info);

// Says where the time of the main workloads goes.
void time_kernels(const std::shared_ptr<gpu::Device>& device, ThreadPool& pool);

}  // namespace plait::backend
