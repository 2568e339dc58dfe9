// A ticket lock. With std::mutex, a thread that unlocks and locks again can starve the others.
#pragma once
#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <mutex>

namespace plait {

// Threads get it in the order in which they asked, and sleep meanwhile.
class FairMutex {
 public:
  void lock() {
    std::unique_lock guard(mutex_);
    const std::uint64_t ticket = next_ticket_++;
    released_.wait(guard, [&] { return served_ == ticket; });
  }

  void unlock() {
    const std::lock_guard guard(mutex_);
    ++served_;
    released_.notify_all();
  }

  bool has_waiters() const { return next_ticket_ > served_ + 1; }  // Only the holder may ask.

 private:
  std::mutex mutex_;
  std::condition_variable released_;
  std::atomic<std::uint64_t> next_ticket_ = 0;
  std::uint64_t served_ = 0;
};

}  // namespace plait
