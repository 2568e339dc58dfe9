// A fork-join pool for the parallel loops of a step.
#pragma once
#include <memory>

namespace plait {

// Workers spin briefly between jobs and then sleep, so an idle pool uses no CPU.
class ThreadPool {
 public:
  explicit ThreadPool(int threads);  // The calling thread counts as one.
  ~ThreadPool();
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;

  int threads() const { return threads_; }

  // Calls task(item, thread) for every item below `items`, and returns when all are done. No two
  // calls at once share a `thread`, which is below threads(). If tasks throw, the first exception
  // is rethrown and items that have not begun are dropped. Calls must not nest. Those of several
  // threads take turns, as base/pool_use.h describes.
  template <class Task>
  void for_each(int items, const Task& task) {
    run(items, &task, [](const void* context, int item, int thread) {
      (*static_cast<const Task*>(context))(item, thread);
    });
  }

 private:
  using Function = void (*)(const void* context, int item, int thread);
  class Workers;

  void run(int items, const void* context, Function function);

  int threads_;
  std::unique_ptr<Workers> workers_;
};

}  // namespace plait
