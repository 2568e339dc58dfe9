// Shows on stderr how far a long transfer or job has come.
#pragma once
#include <atomic>
#include <chrono>
#include <cstdint>
#include <exception>
#include <functional>
#include <string>

namespace plait {

// It is not an Error, so that nothing takes it for a fault that it could work around.
class Interrupted : public std::exception {
 public:
  const char* what() const noexcept override { return "The work was interrupted."; }
};

// Lets another thread end the long transfers that this one begins while the scope lasts: once the
// flag is set, their bars throw Interrupted.
class InterruptScope {
 public:
  explicit InterruptScope(const std::atomic<bool>& flag);
  ~InterruptScope();
  InterruptScope(const InterruptScope&) = delete;
  InterruptScope& operator=(const InterruptScope&) = delete;

 private:
  const std::atomic<bool>* outer_;
};

void throw_if_interrupted();  // Call it during a long wait that shows no bar.

// While it lasts, the bars that this thread makes show nothing, and tell the listener instead. That
// runs on whichever thread updates them, and may throw Interrupted.
class ProgressScope {
 public:
  using Listener = std::function<void(std::int64_t done, std::int64_t total)>;

  explicit ProgressScope(Listener listener);
  ~ProgressScope();
  ProgressScope(const ProgressScope&) = delete;
  ProgressScope& operator=(const ProgressScope&) = delete;

 private:
  const Listener listener_;
  const Listener* outer_;
};

// A terminal gets a bar that is redrawn in place, and anything else a log line every few seconds.
// Work that ends quickly shows nothing. Use it from one thread at a time.
class ProgressBar {
 public:
  enum class Unit { bytes, items };

  explicit ProgressBar(std::string label, Unit unit = Unit::bytes);  // Such as "Loading weights".
  ~ProgressBar();
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;

  // Cheap enough to call for every block. `total` is 0 if it is not known.
  void update(std::int64_t done, std::int64_t total);

 private:
  using Clock = std::chrono::steady_clock;

  std::string describe(double seconds, double fraction) const;
  void show(Clock::time_point now);

  std::string label_;
  Unit unit_;
  const std::atomic<bool>* interrupt_;  // Null outside an InterruptScope.
  const ProgressScope::Listener* listener_;
  bool on_terminal_;
  Clock::time_point start_ = Clock::now();
  Clock::time_point next_show_;
  std::int64_t first_ = -1;  // What was done before this run, which is left out of the rate.
  std::int64_t done_ = 0;
  std::int64_t total_ = 0;
  bool shown_ = false;
};

}  // namespace plait
