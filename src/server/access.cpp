#include "server/access.h"

#include <algorithm>

#include "api/field.h"
#include "base/ascii.h"
#include "base/error.h"
#include "base/log.h"
#include "base/strings.h"
#include "server/api_keys.h"
#include "server/call.h"
#include "server/host_names.h"

namespace plait::server {
namespace {

bool is_listed(std::string_view item, const std::vector<std::string>& list) {
  return std::ranges::any_of(list, [&](const std::string& listed) {
    return listed == "*" || equal_ignoring_case(listed, item);
  });
}

std::string_view after_scheme(std::string_view origin) {
  const size_t at = origin.find("://");
  return at == origin.npos ? "" : origin.substr(at + 3);
}

// Any site can have its visitors' browsers post here with no preflight, and so use the machine.
// Apps and extensions, whose origins have other schemes, were installed by the user.
bool is_from_another_site(const http::RequestHeader& header, std::string_view origin) {
  if (!origin.starts_with("http") && origin != "null") return false;
  // Sec-Fetch-Site is the better sign, since a proxy may have changed Host. But a browser sends it
  // only over TLS or to localhost.
  const std::string_view site = header.field("Sec-Fetch-Site");
  if (!site.empty()) return site != "same-origin";
  return origin == "null" || !equal_ignoring_case(after_scheme(origin), header.field("Host"));
}

http::Response deny(const http::RequestHeader& header, int status, const std::string& message) {
  log::info("{} {}: {}", label_of(header), status, message);
  http::Response response = error_response(protocol_of(header), {status, message});
  if (status == 401) response.headers.emplace_back("WWW-Authenticate", "Bearer");
  return response;
}

http::Response deny_unlisted(const http::RequestHeader& header, std::string_view kind,
                             std::string_view item) {
  return deny(header, 403,
              fmt::format("The {0} {1} is not allowed. Start the server with --allow-{0}s.", kind,
                          api::excerpt(item)));
}

http::Response answer_preflight(const http::RequestHeader& header, std::string_view method,
                                const AccessRules& rules) {
  if (!is_listed(method, rules.methods)) return deny_unlisted(header, "method", method);
  const std::string_view names = header.field("Access-Control-Request-Headers");
  for (const std::string& name : split_list(names, ',')) {
    // No client can do without a Content-Type.
    if (!is_listed(name, rules.headers) && !equal_ignoring_case(name, "Content-Type")) {
      return deny_unlisted(header, "header", name);
    }
  }
  // The method and the names are echoed, because to a browser "*" covers neither Authorization nor
  // credentials.
  http::Response response{.status = 204,
                          .headers = {{"Access-Control-Allow-Methods", std::string(method)},
                                      {"Access-Control-Max-Age", "600"}}};
  if (!names.empty()) response.headers.emplace_back("Access-Control-Allow-Headers", names);
  return response;
}

http::Headers cors_headers(std::string_view origin, const AccessRules& rules) {
  if (rules.origins.empty()) return {};
  http::Headers headers = {{"Vary", "Origin"}};
  if (origin.empty() || !is_listed(origin, rules.origins)) return headers;
  const bool is_for_all = is_listed("*", rules.origins) && !rules.credentials;
  headers.emplace_back("Access-Control-Allow-Origin", is_for_all ? "*" : origin);
  headers.emplace_back("Access-Control-Expose-Headers", "Retry-After");
  if (rules.credentials) headers.emplace_back("Access-Control-Allow-Credentials", "true");
  return headers;
}

std::optional<http::Response> early_answer(const http::RequestHeader& header,
                                           const AccessRules& rules, bool is_public) {
  if (const std::string_view host = header.field("Host"); !is_allowed_host(host, rules.hosts)) {
    return deny(header, 403,
                fmt::format("This server does not answer to the name {}. Use localhost, or start "
                            "it with that name in --allowed-hosts.",
                            api::excerpt(host)));
  }
  if (const std::string_view origin = header.field("Origin"); !origin.empty()) {
    const std::string_view method = header.field("Access-Control-Request-Method");
    const bool is_preflight = header.method == "OPTIONS" && !method.empty();
    if (!is_listed(origin, rules.origins) &&
        (is_preflight || is_from_another_site(header, origin))) {
      return deny_unlisted(header, "origin", origin);
    }
    if (is_preflight) return answer_preflight(header, method, rules);
  }
  if (is_public || rules.api_keys.empty() || owner_of(header, rules.api_keys)) return std::nullopt;
  return deny(
      header, 401,
      !has_a_key(header)
          ? R"(The API key is missing. Send it as "Authorization: Bearer KEY" or "x-api-key: KEY".)"
          : "The API key is not one that the server was started with.");
}

}  // namespace

void check_access_rules(const AccessRules& rules) {
  check_allowed_hosts(rules.hosts);
  if (!std::ranges::all_of(rules.api_keys, can_be_sent)) {
    fail<UsageError>(
        "The API key has a space, a line end or a character outside ASCII, which clients cannot "
        "send. Give --api-key another.");
  }
  for (const std::string& origin : rules.origins) {
    const std::string_view host = after_scheme(origin);
    if (origin != "*" && origin != "null" &&
        (host.empty() || host.find_first_of("/*") != host.npos)) {
      fail<UsageError>(
          "--allow-origins takes \"*\", or origins such as http://localhost:3000 with no path, "
          "not {}.",
          api::excerpt(origin));
    }
  }
  if (rules.credentials && rules.origins.empty()) {
    fail<UsageError>("--allow-credentials has no effect without --allow-origins.");
  }
}

http::Screening screen_access(const http::RequestHeader& header, const AccessRules& rules,
                              bool is_public) {
  return {cors_headers(header.field("Origin"), rules), early_answer(header, rules, is_public)};
}

}  // namespace plait::server
