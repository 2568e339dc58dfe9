// A pool of threads that start tasks in the order in which they were pushed.
#pragma once
#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <vector>

#include "base/thread.h"

namespace plait {

class WorkQueue {
 public:
  explicit WorkQueue(int threads = 1);
  ~WorkQueue();  // Waits for the tasks under way, and drops the rest.

  void push(std::function<void()> task);  // The task must not throw.

 private:
  void run();

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::function<void()>> tasks_;
  bool stopping_ = false;
  std::vector<Thread> threads_;
};

}  // namespace plait
