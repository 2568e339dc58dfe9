#include "server/call.h"

#include "base/log.h"
#include "base/units.h"
#include "openai/reply.h"

namespace plait::server {

http::Response error_response(int status, std::string_view message, std::string_view field) {
  http::Response response{.status = status, .body = openai::error_json(status, message, field)};
  if (status == 429 || status == 503) response.headers = {{"Retry-After", "1"}};
  return response;
}

Call::Call(std::shared_ptr<http::Exchange> exchange, std::string label, http::BodyShare body_share,
           std::shared_ptr<Backlog> backlog)
    : exchange_(std::move(exchange)),
      label_(std::move(label)),
      body_share_(std::move(body_share)),
      backlog_(std::move(backlog)) {}

Call::~Call() { backlog_->samples -= samples_; }

bool Call::admit(std::int64_t samples) {
  if (backlog_->samples + samples > Backlog::kMaxSamples) {
    reply(error_response(
        429,
        fmt::format("The queue is full: it holds {} samples, and may hold {}. Try again shortly.",
                    format_count(backlog_->samples), format_count(Backlog::kMaxSamples))));
    return false;
  }
  backlog_->samples += samples;
  samples_ += samples;
  return true;
}

void Call::reply(const http::Response& response, std::string_view note) {
  exchange_->reply(response);
  log(std::to_string(response.status), note);
}

void Call::reject(const RequestError& error) {
  // The message may quote the request, so only the field goes in the log.
  reply(error_response(400, error.what(), error.field()),
        error.field().empty() ? "" : "bad " + error.field());
}

void Call::log(std::string_view outcome, std::string_view note) const {
  const std::chrono::duration<double> time = std::chrono::steady_clock::now() - arrival_;
  log::info("{} {} in {:.3f} s{}{}", label_, outcome, time.count(), note.empty() ? "" : ": ", note);
}

}  // namespace plait::server
