// Work on the disk, on a thread of its own, which sleeps in between.
#pragma once
#include <chrono>
#include <functional>
#include <future>
#include <memory>
#include <utility>

#include "base/work_queue.h"

namespace plait::engine {

// It runs one task at a time. Destroying it waits for a task that has begun.
class DiskTask {
 public:
  using Time = std::chrono::steady_clock::time_point;
  // A task moves a few megabytes, so a disk that takes this long has stopped answering.
  static constexpr std::chrono::seconds kPatience{10};

  void start(std::function<void()> work) {
    const auto task = std::make_shared<std::packaged_task<void()>>(std::move(work));
    result_ = task->get_future();
    started_ = Time::clock::now();
    thread_.push([task] { (*task)(); });
  }

  // It is true from start() until finish(). What the task uses is its own until then.
  bool is_started() const { return result_.valid(); }
  bool ends_by(Time deadline) const {
    return result_.wait_until(deadline) == std::future_status::ready;
  }
  void finish() { result_.get(); }  // Throws what the task did.

  Time overdue_at() const { return started_ + kPatience; }

 private:
  std::future<void> result_;
  Time started_;
  WorkQueue thread_;
};

}  // namespace plait::engine
