// Adds LoRA updates to the sums of matmuls. Rows are grouped by adapter, as in Punica's segmented
// GEMV (Chen et al., 2023), so that a step reads each adapter once. kernels/low_rank.h has the
// kernels.
#pragma once
#include <span>
#include <vector>

#include "backend/cpu/kernels.h"
#include "backend/host/host_executor.h"
#include "base/arena.h"
#include "base/thread_pool.h"

namespace plait::backend::cpu {

class LowRankRunner {
 public:
  static std::int64_t scratch_bytes(const program::Program& program, const Capacity& capacity);

  LowRankRunner(const HostExecutor& step, const Capacity& capacity, const Kernels& kernels,
                ThreadPool& pool);

  // Multiplies each row that has an adapter by its A, for each projection of the op.
  void shrink(const program::MatMul& op);
  // Multiplies those results by B, and adds them to a projection's sums for some panels and rows,
  // which are [panel][token][row]. Several threads may call it at once.
  void expand(const program::Projection& by, Range panels, Range rows, float* sums) const;

  void expand_row(program::WeightId b, std::span<float> shrunk, std::span<float> out) const;

 private:
  // One adapter's update of one projection, for the rows that have that adapter.
  struct Term {
    const program::Projection* by;
    const program::LowRankUpdate* update;
    std::span<const int> rows;  // They ascend.
    float* shrunk;              // It has room for every row of the stage.
    int shrunk_stride;
  };

  void sort_rows();
  void add_terms(const program::Projection& by, float*& shrunk);
  LowRankProduct product_with(program::WeightId factor, Range panels) const;

  const HostExecutor& step_;
  const Kernels& kernels_;
  ThreadPool& pool_;
  Arena shrunk_;
  std::vector<int> rows_;  // Those that have an adapter, sorted by it.
  std::vector<Term> terms_;
  std::vector<Term> items_;  // These are the terms, cut into items of work.
};

}  // namespace plait::backend::cpu
