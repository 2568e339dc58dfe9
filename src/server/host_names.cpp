#include "server/host_names.h"

#include <algorithm>
#include <cctype>

#include "api/field.h"
#include "base/error.h"
#include "server/http.h"

namespace plait::server {
namespace {

bool has_only(std::string_view text, std::string_view punctuation) {
  return std::ranges::all_of(text, [&](unsigned char byte) {
    return (byte < 0x80 && std::isalnum(byte) != 0) ||
           punctuation.find(static_cast<char>(byte)) != punctuation.npos;
  });
}

// Gives the host of "host", "host:port" or "[address]:port", or nothing if the text is malformed.
std::string_view host_of(std::string_view authority) {
  const bool is_bracketed = authority.starts_with('[');
  const size_t end = authority.find(is_bracketed ? ']' : ':');
  if (is_bracketed && end == authority.npos) return {};
  std::string_view host = is_bracketed ? authority.substr(1, end - 1) : authority.substr(0, end);
  const std::string_view port = authority.substr(host.size() + (is_bracketed ? 2 : 0));
  if (!port.empty() && (port[0] != ':' || port.find_first_not_of("0123456789", 1) != port.npos)) {
    return {};
  }
  if (host.ends_with('.')) host.remove_suffix(1);
  return has_only(host, is_bracketed ? ":." : "-_.") ? host : std::string_view();
}

// People write an IPv6 address without brackets when no port follows it.
std::string_view host_of_entry(std::string_view entry) {
  const bool is_bare_address = std::ranges::count(entry, ':') > 1 && has_only(entry, ":.");
  return is_bare_address ? entry : host_of(entry);
}

bool is_under(std::string_view host, std::string_view domain) {
  if (host.size() <= domain.size() + 1) return false;
  const std::string_view end = host.substr(host.size() - domain.size() - 1);
  return end[0] == '.' && http::equal_ignoring_case(end.substr(1), domain);
}

bool matches_entry(std::string_view host, std::string_view entry) {
  if (entry.starts_with("*.")) return is_under(host, host_of(entry.substr(2)));
  return http::equal_ignoring_case(host, host_of_entry(entry));
}

}  // namespace

void check_allowed_hosts(const std::vector<std::string>& allowed) {
  for (const std::string_view entry : allowed) {
    const std::string_view host = host_of_entry(entry.substr(entry.starts_with("*.") ? 2 : 0));
    if (entry == "*" || (!host.empty() && !host.starts_with('.'))) continue;
    fail<UsageError>(
        "--allowed-hosts takes names such as llm.example.com or *.example.com, with no scheme or "
        "path, or \"*\", not {}.",
        api::excerpt(entry));
  }
}

bool is_allowed_host(std::string_view host_header, const std::vector<std::string>& allowed) {
  // Browsers always send a Host, so a request without one comes from no page.
  if (host_header.empty() || std::ranges::count(allowed, "*") > 0) return true;
  const std::string_view host = host_of(host_header);
  if (host.empty()) return false;
  // RFC 6761 reserves localhost and the names under it for loopback, so nobody can register them.
  return http::equal_ignoring_case(host, "localhost") || is_under(host, "localhost") ||
         http::is_local_address(host) || std::ranges::any_of(allowed, [&](const auto& entry) {
           return matches_entry(host, entry);
         });
}

}  // namespace plait::server
