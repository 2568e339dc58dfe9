#include "server/gate.h"

#include "base/log.h"
#include "server/page.h"

namespace plait::server {
namespace {

http::Response refusal_in(api::Protocol protocol, int status, std::string_view message) {
  log::info("Refused a request with {}. {}", status, message);
  return error_response(protocol, {status, std::string(message)});
}

}  // namespace

void Gate::close(std::string reason) {
  routes_ = nullptr;
  why_closed_ = std::move(reason);
}

http::Screening Gate::screen(const http::RequestHeader& header) {
  const bool is_get = header.method == "GET";
  std::optional<http::Response> file = is_get ? page_file(header.path) : std::nullopt;
  const bool is_public =
      file || (is_get && (header.path == "/health" || header.path == "/health/"));
  http::Screening screening = screen_access(header, rules_, is_public);
  if (!screening.response) screening.response = std::move(file);
  screening.refusal = [protocol = protocol_of(header)](int status, std::string_view message) {
    return refusal_in(protocol, status, message);
  };
  return screening;
}

void Gate::handle(http::Request request, std::shared_ptr<http::Exchange> exchange) {
  if (routes_) return routes_->handle(std::move(request), std::move(exchange));
  exchange->reply(error_response(protocol_of(request.header), {503, why_closed_}));
}

http::Response Gate::refusal(int status, std::string_view message) {
  return refusal_in(api::Protocol::openai, status, message);
}

}  // namespace plait::server
