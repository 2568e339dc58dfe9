#include "base/stderr_writer.h"

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <cstdlib>
#include <mutex>
#include <string>
#include <thread>
#include <utility>

#include "base/descriptors.h"
#include "base/process.h"
#include "base/units.h"

namespace plait {
namespace {

// O_NONBLOCK would change stderr for every process that has it, so a thread makes the writes that
// may block. It lives only while there is something to write.
class StderrWriter {
 public:
  void write(std::string_view text) {
    std::unique_lock lock(mutex_);
    if (!is_writing_ && is_regular(standard_error())) {
      write_all(standard_error(), text);
      return;
    }
    if (dropped_ > 0 || (is_writing_ && queued_.size() + text.size() > kMaxQueuedBytes)) {
      ++dropped_;
      return;
    }
    queued_ += text;
    if (!is_writing_ && !start_thread()) return;

    // Waiting keeps the text in order with other output, and ahead of a crash.
    if (Clock::now() < no_waiting_until_) return;
    if (!written_.wait_for(lock, kMaxWait, [this] { return !is_writing_; })) {
      no_waiting_until_ = Clock::now() + kBackOffTime;
    }
  }

  void flush() {
    std::unique_lock lock(mutex_);
    const Clock::time_point end = Clock::now() + kMaxFlushTime;
    while (is_writing_ && Clock::now() < std::min(end, last_progress_ + kStallTime)) {
      written_.wait_for(lock, kMaxWait);
    }
  }

 private:
  using Clock = std::chrono::steady_clock;

  static constexpr size_t kMaxQueuedBytes = kMiB / 2;  // The thread may be writing as much again.
  static constexpr std::chrono::milliseconds kMaxWait{100};
  static constexpr std::chrono::seconds kBackOffTime{5};
  static constexpr std::chrono::seconds kStallTime{2};
  static constexpr std::chrono::seconds kMaxFlushTime{10};

  // Gives how much it has dealt with. What cannot be written at all counts as dealt with.
  static size_t write_lines(std::string_view text) {
    // A pipe keeps a write of PIPE_BUF whole, so the lines of several processes do not mix.
    text = text.substr(0, 4 * kKiB);
    if (const size_t last = text.rfind('\n'); last != text.npos) text = text.substr(0, last + 1);
    const std::int64_t count = write_some(standard_error(), text);
    return count < 0 ? text.size() : count;
  }

  bool start_thread() {
    try {
      std::thread([this] { run(); }).detach();
    } catch (const std::system_error&) {
      if (queued_.size() > kMaxQueuedBytes) queued_.clear();
      return false;  // The next text tries again.
    }
    last_progress_ = Clock::now();
    return is_writing_ = true;
  }

  void run() {
    // SIGPIPE goes to the thread that wrote, so the program's own handling of it is untouched.
    ignore_broken_pipes_in_this_thread();

    std::unique_lock lock(mutex_);
    while (!queued_.empty() || dropped_ > 0) {
      std::string text = std::exchange(queued_, {});
      if (const std::int64_t lines = std::exchange(dropped_, 0); lines > 0) {
        text +=
            fmt::format("Dropped {} log lines while stderr was blocked.\n", format_count(lines));
      }
      for (std::string_view rest = text; !rest.empty();) {
        lock.unlock();
        rest.remove_prefix(write_lines(rest));
        lock.lock();
        last_progress_ = Clock::now();
      }
    }
    is_writing_ = false;
    written_.notify_all();
  }

  std::mutex mutex_;
  std::condition_variable written_;
  std::string queued_;
  std::int64_t dropped_ = 0;
  bool is_writing_ = false;
  Clock::time_point last_progress_;
  Clock::time_point no_waiting_until_;
};

// It is never destroyed, because other threads may still log while the process exits.
StderrWriter*& stderr_writer() {
  static StderrWriter* instance = [] {
    std::atexit(flush_stderr);
    // A forked child has none of its parent's threads.
    call_in_forked_children([] { stderr_writer() = new StderrWriter; });
    return new StderrWriter;
  }();
  return instance;
}

}  // namespace

void write_to_stderr(std::string_view text) { stderr_writer()->write(text); }

void flush_stderr() { stderr_writer()->flush(); }

}  // namespace plait
