// Reads a connection's bytes as requests, and checks that it makes no difference how they are cut.
// It also reads them as a file of API keys.
#include <string>

#include "base/error.h"
#include "server/api_keys.h"
#include "server/host_names.h"
#include "server/http/request_reader.h"
#include "targets.h"

namespace plait::fuzz {
namespace {

// Gives the requests that arrived whole, as one text.
std::string read_http_requests(std::string_view bytes, size_t bytes_at_once) {
  using Event = server::http::RequestReader::Event;
  const server::http::Limits limits{.header_bytes = 1024, .body_bytes = 256};
  server::http::RequestReader reader(limits);
  std::string requests;
  for (size_t at = 0; at < bytes.size(); at += bytes_at_once) {
    reader.append(bytes.substr(at, bytes_at_once));
    for (Event event = reader.advance(); event != Event::need_more; event = reader.advance()) {
      if (event == Event::failure) return requests;
      if (event == Event::header) continue;
      const server::http::Request request = reader.take_request();
      PLAIT_CHECK(request.body.size() <= limits.body_bytes);
      const bool is_allowed = server::is_allowed_host(request.header.field("Host"), {"*.a.test"});
      requests += fmt::format("{} {} {} {}\n", request.header.method, request.header.path,
                              is_allowed, request.body);
    }
    PLAIT_CHECK(reader.unparsed_bytes() <= limits.header_bytes);
  }
  return requests;
}

}  // namespace

void http(std::string_view bytes) {
  PLAIT_CHECK(read_http_requests(bytes, bytes.size()) == read_http_requests(bytes, 7));
  may_refuse<UsageError>([&] {
    for (const std::string& key : server::parse_key_file(bytes, "keys")) {
      PLAIT_CHECK(!key.empty() && server::can_be_sent(key));
    }
  });
}

}  // namespace plait::fuzz
