// Shows on stderr how far a long transfer has come.
#pragma once
#include <chrono>
#include <cstdint>
#include <string>

namespace plait {

// On a terminal, a bar that is redrawn in place. Elsewhere, a log line every few seconds. Work that
// ends quickly shows nothing. Use it from one thread at a time.
class ProgressBar {
 public:
  explicit ProgressBar(std::string label);  // Such as "Loading weights".
  ~ProgressBar();
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;

  // Cheap enough to call for every piece. `total_bytes` is 0 if it is not known.
  void update(std::int64_t done_bytes, std::int64_t total_bytes);

 private:
  using Clock = std::chrono::steady_clock;

  void show(Clock::time_point now);

  std::string label_;
  bool on_terminal_;
  Clock::time_point start_ = Clock::now();
  Clock::time_point next_show_;
  std::int64_t first_bytes_ = -1;  // What was done before this run, which is left out of the rate.
  std::int64_t done_bytes_ = 0;
  std::int64_t total_bytes_ = 0;
  bool shown_ = false;
};

}  // namespace plait
