// A value for each thread that asks. Unlike thread_local, it is freed with its owner.
#pragma once
#include <map>
#include <mutex>
#include <thread>

namespace plait::formats {

template <class T>
class PerThread {
 public:
  T& mine() {
    const std::lock_guard lock(mutex_);
    return values_[std::this_thread::get_id()];
  }

 private:
  std::mutex mutex_;
  std::map<std::thread::id, T> values_;
};

}  // namespace plait::formats
