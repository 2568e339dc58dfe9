#include "server/route_table.h"

#include <gtest/gtest.h>

namespace plait::server {
namespace {

TEST(RouteTable, MatchesByMethodAndPatternAndListsTheOtherMethods) {
  const std::vector<Route> routes = {{"POST", "/items", {}},
                                     {"POST", "/items/{id}/cancel", {}},
                                     {"GET", "/items/{id}", {}},
                                     {"DELETE", "/items/{id}", {}}};
  const auto expect = [&](const char* method, const char* path, const char* pattern,
                          const char* parameter) {
    const RouteMatch match = match_route(routes, method, path);
    ASSERT_NE(match.route, nullptr) << path;
    EXPECT_EQ(match.route->method, method);
    EXPECT_EQ(match.route->pattern, pattern);
    EXPECT_EQ(match.parameter, parameter);
  };
  expect("POST", "/items/", "/items", "");
  expect("POST", "/items/7/cancel", "/items/{id}/cancel", "7");
  expect("GET", "/items/org/name", "/items/{id}", "org/name");
  expect("DELETE", "/items/7", "/items/{id}", "7");

  EXPECT_EQ(match_route(routes, "PUT", "/items/7").allowed_methods, "GET, HEAD, DELETE");
  EXPECT_EQ(match_route(routes, "GET", "/items/").allowed_methods, "POST");
  const RouteMatch none = match_route(routes, "GET", "/itemsx");
  EXPECT_EQ(none.route, nullptr);
  EXPECT_EQ(none.allowed_methods, "");
}

}  // namespace
}  // namespace plait::server
