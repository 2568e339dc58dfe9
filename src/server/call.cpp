#include "server/call.h"

#include "api/field.h"
#include "api/openai/reply.h"
#include "base/log.h"
#include "base/units.h"

namespace plait::server {

http::Response error_response(int status, std::string_view message, std::string_view field,
                              std::string_view code) {
  http::Response response{.status = status,
                          .body = api::openai::error_json({status, std::string(message),
                                                           std::string(field), std::string(code)})};
  if (status == 429 || status == 503) response.headers = {{"Retry-After", "1"}};
  return response;
}

std::string label_of(const http::RequestHeader& header) {
  return fmt::format("{:.16} {}", header.method, api::excerpt(header.path));
}

Call::Call(std::shared_ptr<http::Exchange> exchange, std::string label,
           std::shared_ptr<Backlog> backlog)
    : exchange_(std::move(exchange)), label_(std::move(label)), backlog_(std::move(backlog)) {}

Call::~Call() { backlog_->samples -= samples_; }

bool Call::admit(std::int64_t samples) {
  const std::int64_t others = backlog_->samples - samples_;
  if (samples > 0 && others > 0 && backlog_->samples + samples > backlog_->max_samples) {
    reply(error_response(429,
                         fmt::format("The queue has no room for this request: it holds {} of "
                                     "the {} samples that it may. Try again shortly.",
                                     format_count(others), format_count(backlog_->max_samples))));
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
  reply(error_response(failure.status, failure.message, failure.field, failure.code),
        failure.note());
}

void Call::log(std::string_view outcome, std::string_view note) const {
  if (label_.empty()) return;
  const std::chrono::duration<double> time = std::chrono::steady_clock::now() - arrival_;
  log::info("{} {} in {:.3f} s{}{}", label_, outcome, time.count(), note.empty() ? "" : ": ", note);
}

}  // namespace plait::server
