// Runs Attention ops on the paged KV cache. It groups the queries that read the same pages into
// tiles, so that samples of one prompt read its keys once, and divides the tiles among threads.
// kernels/attention.h has the algorithm.
#pragma once
#include <vector>

#include "backend/cpu/attention_task.h"
#include "base/arena.h"
#include "base/thread_pool.h"

namespace plait::backend::cpu {

class AttentionRunner {
 public:
  static std::int64_t page_bytes(const program::CacheLayout& cache, CacheType type);
  static std::int64_t scratch_bytes(const program::Program& program, const Capacity& capacity,
                                    int threads);

  AttentionRunner(const HostExecutor& step, const Capacity& capacity, const Kernels& kernels,
                  ThreadPool& pool);

  void run(const program::Attention& op);

 private:
  AttentionTask task_for(const AttentionJob& job, int item, int thread) const;
  void store_keys_and_values(const AttentionJob& job);
  void make_tiles(const AttentionJob& job);
  void attend_in_turn(const AttentionJob& job, int items);
  void attend_in_parallel(const AttentionJob& job, int items, int splits,
                          std::int64_t split_floats);

  const HostExecutor& step_;
  const Kernels& kernels_;
  ThreadPool& pool_;
  CacheType cache_type_;
  AttentionWorkspace workspace_;
  Arena workspaces_;  // Each thread has one.
  Arena split_states_;
  std::vector<int> order_;
  std::vector<AttentionTile> tiles_;  // Their rows lie in order_.
};

}  // namespace plait::backend::cpu
