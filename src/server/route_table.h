// Finds the route for a request's method and path.
#pragma once
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "server/call.h"

namespace plait::server {

struct RoutedRequest : http::Request {
  std::string parameter;  // What stood in the path for the pattern's "{name}", if it has one.
  std::string owner;      // It stands for the request's API key, if the server has any.
};

struct Route {
  // It runs on the serving thread, so it must be quick. What it throws becomes an error reply.
  using Handler = std::function<void(RoutedRequest request, const std::shared_ptr<Call>& call)>;

  std::string_view method;
  // A path, which may have one parameter, as "/v1/models/{id}" has. The parameter may hold slashes,
  // because the names of models do.
  std::string_view pattern;
  Handler handler;
  bool is_logged = true;  // Routes that monitors poll would flood the log.
};

struct RouteMatch {
  const Route* route = nullptr;
  std::string parameter;
  // If there is no route, these are the methods that the path does take, as an Allow header.
  std::string allowed_methods;
};

// The first route that matches wins. A final slash in the path makes no difference.
RouteMatch match_route(const std::vector<Route>& routes, std::string_view method,
                       std::string_view path);

}  // namespace plait::server
