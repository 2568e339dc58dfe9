// Divides a matmul among threads so that each reads the same weights at every step. Those weights
// are then one read stream, and can lie on the thread's own NUMA node.
#pragma once
#include <atomic>
#include <cstdint>
#include <optional>
#include <vector>

#include "base/thread_pool.h"
#include "program/program.h"

namespace plait::backend {

// Work stealing for one parallel loop. Each thread owns a run of consecutive items, and then takes
// the last items of its nearest neighbours. Until then, no two threads touch the same counter.
class WorkShares {
 public:
  explicit WorkShares(int threads) : shares_(threads) {}

  void deal(int items);
  std::optional<int> claim(int thread);  // Gives nothing once every item is claimed.

  // Calls task(item) for every item.
  template <class Task>
  void for_each(ThreadPool& pool, int items, const Task& task) {
    deal(items);
    pool.for_each(std::min(items, pool.threads()), [&](int /*turn*/, int thread) {
      while (const std::optional<int> item = claim(thread)) task(*item);
    });
  }

 private:
  struct alignas(64) Share {
    std::atomic<std::uint64_t> bounds;  // The first unclaimed item is in the low half.
  };

  std::optional<int> take(int owner, bool from_end);

  std::vector<Share> shares_;
};

// A weight's place among the panels of its MatMul op, which are counted through all the parts.
struct PanelOrder {
  int before;
  int total;

  // The thread's share of the weight starts at this panel, which may lie outside it.
  int first_of(int thread, int threads) const {
    return static_cast<int>(std::int64_t{total} * thread / threads) - before;
  }
};

// Gives one for each weight. A weight that no MatMul reads counts alone.
std::vector<PanelOrder> panel_orders(const program::Program& program);

}  // namespace plait::backend
