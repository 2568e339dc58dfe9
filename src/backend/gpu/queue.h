// Submits an executor's work, and knows when the host may write its memory again.
#pragma once
#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

#include "backend/gpu/driver.h"

namespace plait::backend::gpu {

class Queue {
 public:
  explicit Queue(std::shared_ptr<Device> device) : device_(std::move(device)) {}

  Device& device() const { return *device_; }
  std::int64_t submissions() const { return submitted_; }

  void submit(const Recording& recording) {
    device_->submit(recording);
    ++submitted_;
  }
  void wait() {
    device_->wait();
    ended_ = submitted_;
    marks_.clear();
  }

  // Ends a piece of work, which can then be waited for apart from what follows.
  void mark() { marks_.push_back(submitted_); }
  // Waits for the piece of work that holds this submission, counting from 0.
  void wait_for(std::int64_t submission) {
    if (submission < ended_) return;
    const auto mark = std::ranges::upper_bound(marks_, submission);
    if (mark == marks_.end() || *mark == submitted_) return wait();
    device_->wait_for_all_but(static_cast<int>(submitted_ - *mark));
    ended_ = *mark;
    marks_.erase(marks_.begin(), mark + 1);
  }

 private:
  std::shared_ptr<Device> device_;
  std::int64_t submitted_ = 0;  // These three count submissions.
  std::int64_t ended_ = 0;
  std::vector<std::int64_t> marks_;
};

// Memory that the host writes for the next submission to read.
class Outbox {
 public:
  Outbox(Queue& queue, std::int64_t bytes, std::string_view purpose)
      : queue_(&queue), buffer_(queue.device().allocate(bytes, Memory::upload, purpose)) {}

  Range range() const { return whole(*buffer_); }

  // Waits first, if what was written last time may still be unread.
  template <class T>
  std::span<T> open() {
    queue_->wait_for(opened_at_);
    opened_at_ = queue_->submissions();
    return {reinterpret_cast<T*>(buffer_->host()),
            static_cast<size_t>(buffer_->bytes()) / sizeof(T)};
  }

 private:
  Queue* queue_;
  std::unique_ptr<Buffer> buffer_;
  std::int64_t opened_at_ = -1;
};

}  // namespace plait::backend::gpu
