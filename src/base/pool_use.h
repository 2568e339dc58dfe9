// How several threads, each with a model of its own, share one ThreadPool.
#pragma once
#include <memory>

#include "base/thread_pool.h"

namespace plait {

// Decides how the jobs that this thread gives to the pool run, for as long as it lasts. Outside of
// one, each job waits for a turn of its own.
class PoolUse {
 public:
  enum class Kind {
    // The first job waits for the workers. They are kept between jobs, but pass to any thread that
    // waits after each time slice. So no more threads run than the pool has.
    in_turns,
    // The jobs wait for nobody and hold up nobody: if need be, they get workers of their own. It is
    // for loading, where one job can take minutes.
    apart,
  };

  PoolUse(const ThreadPool& pool, Kind kind);
  ~PoolUse();
  PoolUse(const PoolUse&) = delete;
  PoolUse& operator=(const PoolUse&) = delete;

  struct State;

 private:
  std::unique_ptr<State> state_;
};

}  // namespace plait
