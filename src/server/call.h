// One HTTP request, from its arrival to its line in the log.
#pragma once
#include <chrono>
#include <cstdint>
#include <exception>
#include <memory>
#include <string>
#include <string_view>

#include "api/routes.h"
#include "server/http.h"

namespace plait::server {

api::Protocol protocol_of(const http::RequestHeader& header);
http::Response error_response(api::Protocol protocol, const api::Failure& failure);

std::string label_of(const http::RequestHeader& header);  // The result is safe to log.

// Counts the samples of all calls under way, for --max-queue-length.
struct Backlog {
  std::int64_t max_samples = 0;
  std::int64_t samples = 0;
};

// Only the serving thread may use or destroy it.
class Call {
 public:
  // `label` starts the log line. If it is empty, the call is not logged.
  Call(std::shared_ptr<http::Exchange> exchange, api::Protocol protocol, std::string label,
       std::shared_ptr<Backlog> backlog);
  ~Call();
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;

  // Adds to the backlog, until the call is destroyed. If there is no room, answers 429 instead. A
  // call that is alone always has room, since waiting could not help it.
  [[nodiscard]] bool admit(std::int64_t samples);

  void reply(http::Response response, std::string_view note = {});
  void fail(const api::Failure& failure, std::string_view note = {}) {
    reply(error_response(protocol_, failure), note);
  }
  void reply_to_error(const std::exception_ptr& error);

  http::Exchange& exchange() const { return *exchange_; }
  // Logs a call that ends without reply(). Nothing that a prompt or an answer says may go in.
  void log(std::string_view outcome, std::string_view note = {}) const;
  void log_early_end() const { log("ended before its answer"); }

 private:
  std::shared_ptr<http::Exchange> exchange_;
  api::Protocol protocol_;
  std::string label_;
  std::chrono::steady_clock::time_point arrival_ = std::chrono::steady_clock::now();
  std::shared_ptr<Backlog> backlog_;
  std::int64_t samples_ = 0;
};

}  // namespace plait::server
