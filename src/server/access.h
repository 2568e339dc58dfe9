// Who may call the server: the names that it answers to, the API keys, and which web pages a
// browser lets through (CORS).
#pragma once
#include <string>
#include <vector>

#include "server/http.h"

namespace plait::server {

// In the lists, "*" stands for anything.
struct AccessRules {
  std::vector<std::string> api_keys;  // None is empty. If there are none, none is needed.
  // The Host names that are allowed besides those of loopback. See host_names.h.
  std::vector<std::string> hosts;
  // The origins that are allowed besides the server's own, such as "https://example.com".
  std::vector<std::string> origins;
  std::vector<std::string> methods = {"*"};
  std::vector<std::string> headers = {"*"};
  bool credentials = false;
};

void check_access_rules(const AccessRules& rules);  // Throws UsageError.

// Answers preflights, and requests that the rules refuse. A public path needs no key.
http::Screening screen_access(const http::RequestHeader& header, const AccessRules& rules,
                              bool is_public);

}  // namespace plait::server
