// A timeout that is cheap to put off, which a connection does at nearly every read and write.
#pragma once
#include <boost/asio/steady_timer.hpp>
#include <chrono>
#include <functional>
#include <memory>
#include <utility>

namespace plait::server::http {

using Clock = std::chrono::steady_clock;

class Deadline {
 public:
  Deadline(boost::asio::io_context& io, std::function<void()> on_expiry)
      : timer_(io), on_expiry_(std::move(on_expiry)) {}

  // Replaces the deadline. `owner` keeps this object alive while the timer waits.
  void set(Clock::duration from_now, const std::shared_ptr<void>& owner) {
    time_ = Clock::now() + from_now;
    // A later deadline leaves the timer alone, and is found when the timer fires.
    if (!is_waiting_ || time_ < timer_.expiry()) wait(owner);
  }

  void cancel() {
    time_ = Clock::time_point::max();
    is_waiting_ = false;
    timer_.cancel();
  }

 private:
  void wait(const std::shared_ptr<void>& owner) {
    is_waiting_ = true;
    timer_.expires_at(time_);
    timer_.async_wait([this, owner](boost::system::error_code error) {
      if (error || !std::exchange(is_waiting_, false)) return;
      Clock::now() < time_ ? wait(owner) : on_expiry_();
    });
  }

  boost::asio::steady_timer timer_;
  std::function<void()> on_expiry_;
  Clock::time_point time_;
  bool is_waiting_ = false;
};

}  // namespace plait::server::http
