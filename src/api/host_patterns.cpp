#include "api/host_patterns.h"

#include <algorithm>
#include <cctype>

#include "base/ascii.h"

namespace plait::api {
namespace {

bool has_only(std::string_view text, std::string_view punctuation) {
  return std::ranges::all_of(text, [&](unsigned char byte) {
    return (byte < 0x80 && std::isalnum(byte) != 0) ||
           punctuation.find(static_cast<char>(byte)) != punctuation.npos;
  });
}

// People write an IPv6 address without brackets when no port follows it.
bool is_bare_address(std::string_view pattern) {
  return std::ranges::count(pattern, ':') > 1 && has_only(pattern, ":.");
}

std::string_view host_of_pattern(std::string_view pattern) {
  if (pattern.starts_with("*.")) pattern.remove_prefix(2);
  return is_bare_address(pattern) ? pattern : host_of(pattern);
}

bool is_under(std::string_view host, std::string_view domain) {
  if (host.size() <= domain.size() + 1) return false;
  const std::string_view end = host.substr(host.size() - domain.size() - 1);
  return end[0] == '.' && equal_ignoring_case(end.substr(1), domain);
}

}  // namespace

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

bool is_host_pattern(std::string_view pattern) {
  const std::string_view host = host_of_pattern(pattern);
  return !host.empty() && !host.starts_with('.');
}

bool matches_host(std::string_view host, std::string_view pattern) {
  const std::string_view named = host_of_pattern(pattern);
  return pattern.starts_with("*.") ? is_under(host, named) : equal_ignoring_case(host, named);
}

std::string_view port_of_pattern(std::string_view pattern) {
  const size_t colon = pattern.rfind(':');
  if (colon == pattern.npos || pattern.ends_with(']') || is_bare_address(pattern)) return {};
  return pattern.substr(colon + 1);
}

}  // namespace plait::api
