#include "server/route_table.h"

#include <optional>

namespace plait::server {
namespace {

// Gives the parameter, which is empty if the pattern has none.
std::optional<std::string_view> match_pattern(std::string_view pattern, std::string_view path) {
  const size_t open = pattern.find('{');
  if (open == pattern.npos)
    return pattern == path ? std::optional(path.substr(0, 0)) : std::nullopt;
  const std::string_view before = pattern.substr(0, open);
  const std::string_view after = pattern.substr(pattern.find('}') + 1);
  const size_t fixed = before.size() + after.size();
  if (path.size() <= fixed || !path.starts_with(before) || !path.ends_with(after)) {
    return std::nullopt;
  }
  return path.substr(before.size(), path.size() - fixed);
}

}  // namespace

RouteMatch match_route(const std::vector<Route>& routes, std::string_view method,
                       std::string_view path) {
  if (path.size() > 1 && path.ends_with('/')) path.remove_suffix(1);
  std::string allowed;
  for (const Route& route : routes) {
    const std::optional<std::string_view> parameter = match_pattern(route.pattern, path);
    if (!parameter) continue;
    if (route.method == method) return {.route = &route, .parameter = std::string(*parameter)};
    if (!allowed.empty()) allowed += ", ";
    allowed += route.method == "GET" ? "GET, HEAD" : route.method;
  }
  return {.allowed_methods = std::move(allowed)};
}

}  // namespace plait::server
