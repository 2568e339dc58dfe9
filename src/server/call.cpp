#include "server/call.h"

#include "api/field.h"
#include "base/log.h"
#include "base/units.h"

namespace plait::server {

api::Protocol protocol_of(const http::RequestHeader& header) {
  return api::protocol_of(header.path, !header.field("anthropic-version").empty());
}

http::Response error_response(api::Protocol protocol, const api::Failure& failure) {
  const int status = failure.status;
  http::Response response{.status = status, .body = api::error_json(protocol, failure)};
  if (status == 429 || status == 503) response.headers = {{"Retry-After", "1"}};
  return response;
}

std::string label_of(const http::RequestHeader& header) {
  return fmt::format("{:.16} {}", header.method, api::excerpt(header.path));
}

Call::Call(std::shared_ptr<http::Exchange> exchange, api::Protocol protocol, std::string label,
           std::shared_ptr<Backlog> backlog)
    : exchange_(std::move(exchange)),
      protocol_(protocol),
      label_(std::move(label)),
      backlog_(std::move(backlog)) {}

Call::~Call() { backlog_->samples -= samples_; }

bool Call::admit(std::int64_t samples) {
  const std::int64_t others = backlog_->samples - samples_;
  if (samples > 0 && others > 0 && backlog_->samples + samples > backlog_->max_samples) {
    fail({429, fmt::format("The queue has no room for this request: it holds {} of "
                           "the {} samples that it may. Try again shortly.",
                           format_count(others), format_count(backlog_->max_samples))});
    return false;
  }
  backlog_->samples += samples;
  samples_ += samples;
  return true;
}

void Call::reply(http::Response response, std::string_view note) {
  const int status = response.status;
  if (!exchange_->reply(std::move(response))) return log_early_end();
  log(std::to_string(status), note);
}

void Call::reply_to_error(const std::exception_ptr& error) {
  const api::Failure failure = api::failure_of(error);
  fail(failure, failure.note());
}

void Call::log(std::string_view outcome, std::string_view note) const {
  if (label_.empty()) return;
  const std::chrono::duration<double> time = std::chrono::steady_clock::now() - arrival_;
  log::info("{} {} in {:.3f} s{}{}", label_, outcome, time.count(), note.empty() ? "" : ": ", note);
}

}  // namespace plait::server
