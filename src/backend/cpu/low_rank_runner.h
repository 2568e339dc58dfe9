// Adds LoRA updates to the sums of matmuls. Rows are grouped by adapter, as in Punica's segmented
// GEMV (Chen et al., 2023), so that a step reads each adapter once. kernels/low_rank.h has the
// kernels.
//
// One product takes under a microsecond, about as long as a few cache misses. So what describes the
// factors is packed once, and what describes the rows is written only when it changes.
#pragma once
#include <span>
#include <unordered_map>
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
  // Call it before the sums are computed, which hides the misses that expand() would start with.
  void prefetch(const program::Projection& by, Range panels, Range rows) const;

  void expand_row(program::WeightId b, std::span<float> shrunk, std::span<float> out) const;

 private:
  struct Factors {
    const std::byte* a = nullptr;
    const std::byte* b = nullptr;
    int rank = 0;  // It is 0 if the adapter has no update.
    int panel_bytes = 0;
  };

  struct Updated {
    const program::Projection* by;
    int bits;
    int shrunk_offset;  // These two count floats for each row.
    int shrunk_stride;
    std::vector<Factors> factors;  // It is indexed by adapter.
  };

  // Rows that have one adapter. They ascend.
  struct Group {
    int adapter;
    std::span<const int> rows;
  };

  void pack(const program::MatMul& op);
  void group_rows();
  const Updated* find(const program::Projection& by) const;
  // Its `rows` are empty if there is nothing to do.
  LowRankProduct product(const Updated& updated, const Group& group, Range rows) const;

  const HostExecutor& step_;
  const Kernels& kernels_;
  ThreadPool& pool_;
  Arena shrunk_;
  std::unordered_map<const program::MatMul*, std::vector<Updated>> ops_;

  std::vector<int> adapters_;  // Each row had this one when the groups were made.
  std::vector<int> rows_;      // Those that have an adapter, sorted by it.
  std::vector<Group> groups_;
  std::span<const Updated> current_;  // It is empty unless the op has work.
};

}  // namespace plait::backend::cpu
