// Runs MatMul ops: quantizes the input once, and divides the panels among threads. kernels/matmul.h
// has the kernel.
#pragma once
#include "backend/cpu/kernels.h"
#include "backend/cpu/low_rank_runner.h"
#include "backend/cpu/read_pattern.h"
#include "backend/host/host_executor.h"
#include "backend/host/partition.h"
#include "base/arena.h"
#include "base/thread_pool.h"

namespace plait::backend::cpu {

class MatMulRunner {
 public:
  static std::int64_t scratch_bytes(const program::Program& program, const Capacity& capacity);

  MatMulRunner(const HostExecutor& step, const Capacity& capacity, const Kernels& kernels,
               ThreadPool& pool);

  void run(const program::MatMul& op);
  const LowRankRunner& low_rank() const { return low_rank_; }
  const ReadPattern& read_pattern() const { return pattern_; }

 private:
  struct Chunk {
    int first_row;
    int tokens;
  };

  int chunks() const;
  Chunk chunk(int index) const;
  ActivationBlock* blocks_of(int form, Chunk chunk, const Rows& in) const;
  int form_of(const program::WeightFormat& format) const;
  void quantize_input(const program::MatMul& op);
  void multiply(const program::Projection& by, Range panels, Chunk chunk, const Rows& in,
                float* sums) const;
  void run_panels(const program::MatMul::Part& part, Range panels, Chunk chunk,
                  const Rows& in) const;
  void run_parts(const program::MatMul& op);

  const HostExecutor& step_;
  const Kernels& kernels_;
  ThreadPool& pool_;
  WorkShares shares_;
  const program::MatMul* timed_op_;
  ReadPattern pattern_;
  Arena blocks_;
  LowRankRunner low_rank_;
  std::vector<ActivationForm> forms_;  // The current input is quantized for these.
};

}  // namespace plait::backend::cpu
