// Runs HeadMatMul ops. A thread takes one head at a time, and prepares that head's input itself.
#pragma once
#include "backend/cpu/kernels.h"
#include "backend/host/host_executor.h"
#include "base/arena.h"
#include "base/thread_pool.h"

namespace plait::backend::cpu {

class HeadMatMulRunner {
 public:
  static std::int64_t scratch_bytes(const program::Program& program, int threads);

  HeadMatMulRunner(const HostExecutor& step, const Kernels& kernels, ThreadPool& pool);

  void run(const program::HeadMatMul& op);

 private:
  void run_head(const program::HeadMatMul& op, int head, Range rows, Range panels,
                std::byte* scratch) const;

  const HostExecutor& step_;
  const Kernels& kernels_;
  ThreadPool& pool_;
  std::int64_t thread_bytes_;
  Arena inputs_;
};

}  // namespace plait::backend::cpu
