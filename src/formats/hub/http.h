// Single HTTP exchanges, on libcurl.
#pragma once
#include <chrono>
#include <cstdint>
#include <ctime>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "formats/hub/settings.h"
#include "plait/error.h"

namespace plait::formats::hub {

// A fault that may be gone on the next try. Its message is a clause, with no full stop.
class NetworkError : public Error {
 public:
  using Error::Error;

  int status = 0;  // It is 0 if no whole reply came.
  std::optional<std::chrono::seconds> requested_wait;
};

struct Response {
  int status = 0;
  std::map<std::string, std::string> headers;  // The names are in lower case.
  std::string redirect;                        // An absolute URL, or empty.

  std::string header(const std::string& name) const;  // Gives "" if there is none.
  bool succeeded() const { return status / 100 == 2; }
};

struct Request {
  using Sink = std::function<void(const Response& response, std::string_view bytes)>;

  std::string url;
  std::chrono::seconds stall_timeout;
  Sink sink;  // Takes the body of a successful reply, and may throw. With none, the method is HEAD.
  std::int64_t first_byte = 0;
  bool is_anonymous = false;  // The token is left out.
};

// Keeps connections open between exchanges. Sends secrets to the hub's own origin and no other.
class HttpClient {
 public:
  explicit HttpClient(Settings settings);

  // Follows no redirect. Throws a NetworkError if no whole reply comes, or if the server is busy.
  Response exchange(const Request& request);

 private:
  Settings settings_;
  std::unique_ptr<void, void (*)(void*)> curl_;  // It is made when first needed.
};

// Percent-encodes every byte but letters, digits, "-._" and those in `plain`.
std::string escape(std::string_view text, std::string_view plain = "");

std::optional<std::time_t> parse_http_date(const std::string& text);

// Makes a link absolute. Throws unless the result is an http or https URL.
std::string resolve_url(const std::string& base, const std::string& link);

}  // namespace plait::formats::hub
