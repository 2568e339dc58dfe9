#include "server/host_names.h"

#include <algorithm>

#include "api/field.h"
#include "api/host_patterns.h"
#include "base/error.h"
#include "server/http.h"

namespace plait::server {

void check_allowed_hosts(const std::vector<std::string>& allowed) {
  for (const std::string_view entry : allowed) {
    if (entry == "*" || api::is_host_pattern(entry)) continue;
    fail<UsageError>(
        "--allowed-hosts takes names such as llm.example.com or *.example.com, with no scheme or "
        "path, or \"*\", not {}.",
        api::excerpt(entry));
  }
}

bool is_allowed_host(std::string_view host_header, const std::vector<std::string>& allowed) {
  // Browsers always send a Host, so a request without one comes from no page.
  if (host_header.empty() || std::ranges::count(allowed, "*") > 0) return true;
  const std::string_view host = api::host_of(host_header);
  if (host.empty()) return false;
  // RFC 6761 reserves localhost and the names under it for loopback, so nobody can register them.
  const auto matches = [&](std::string_view pattern) { return api::matches_host(host, pattern); };
  return matches("localhost") || matches("*.localhost") || http::is_local_address(host) ||
         std::ranges::any_of(allowed, matches);
}

}  // namespace plait::server
