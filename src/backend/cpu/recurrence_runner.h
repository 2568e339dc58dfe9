// Runs the recurrent ops. Threads divide columns or heads, and each goes through tokens in order.
#pragma once
#include "backend/cpu/kernels.h"
#include "backend/host/host_executor.h"
#include "base/thread_pool.h"

namespace plait::backend::cpu {

void convolve(const HostExecutor& step, const program::Convolve& op, const Kernels& kernels,
              ThreadPool& pool);
void attend_linearly(const HostExecutor& step, const program::LinearAttention& op,
                     const Kernels& kernels, ThreadPool& pool);

}  // namespace plait::backend::cpu
