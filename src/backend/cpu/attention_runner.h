// Runs Attention ops on the paged KV cache. It groups the queries that read the same pages into
// tiles, so that samples of one prompt read its keys once, and divides the tiles among threads.
// kernels/attention.h has the algorithm.
#pragma once
#include <vector>

#include "backend/cpu/kernels.h"
#include "backend/host/host_executor.h"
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
  class Task;

  // Neighbouring tokens of order_ that have pages in common.
  struct Tile {
    std::span<const int> rows;
    Range splits;  // Some row sees each of these KV splits.
  };

  std::byte* head_in(PageId page, int kv_head) const;
  void store_keys_and_values();
  void make_tiles();
  void attend_in_turn(int items);
  void attend_in_parallel(int items, int splits, std::int64_t split_floats);

  const HostExecutor& step_;
  const Kernels& kernels_;
  ThreadPool& pool_;
  HeadLayout layout_;
  int tile_queries_;  // A tile has at most this many queries.
  Arena workspaces_;  // This holds each thread's queries and states.
  Arena split_states_;
  std::vector<int> order_;
  std::vector<Tile> tiles_;
  const program::Attention* op_ = nullptr;
};

}  // namespace plait::backend::cpu
