// Measures how fast this machine's threads can read memory and multiply integers.
#pragma once
#include "backend/cpu/kernels.h"
#include "base/thread_pool.h"

namespace plait::backend::cpu {

// The bandwidth is 0 if `spare_bytes` are too few to be sure of missing the caches.
Roofline measure_roofline(const Kernels& kernels, ThreadPool& pool, std::int64_t spare_bytes);

}  // namespace plait::backend::cpu
