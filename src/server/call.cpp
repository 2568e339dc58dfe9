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

Call::Call(std::shared_ptr<http::Exchange> exchange, std::string label,
           std::shared_ptr<Backlog> backlog)
    : exchange_(std::move(exchange)), label_(std::move(label)), backlog_(std::move(backlog)) {}

Call::~Call() {
  backlog_->samples -= share_.samples;
  backlog_->body_bytes -= share_.body_bytes;
}

bool Call::admit(std::int64_t samples, std::int64_t body_bytes) {
  const Backlog more{samples, body_bytes};
  if (backlog_->samples + more.samples > Backlog::kMaxSamples ||
      backlog_->body_bytes + more.body_bytes > Backlog::kMaxBodyBytes) {
    reply(error_response(
        429,
        fmt::format("The queue is full: it holds {} samples in {} of requests, and has room "
                    "for {} in {}. Try again shortly.",
                    format_count(backlog_->samples), format_bytes(backlog_->body_bytes),
                    format_count(Backlog::kMaxSamples), format_bytes(Backlog::kMaxBodyBytes))));
    return false;
  }
  for (Backlog* total : {backlog_.get(), &share_}) {
    total->samples += more.samples;
    total->body_bytes += more.body_bytes;
  }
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
