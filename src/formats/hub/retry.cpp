#include "formats/hub/retry.h"

#include <algorithm>
#include <charconv>
#include <ctime>

#include "base/strings.h"

namespace plait::formats::hub {
namespace {

using namespace std::chrono_literals;

constexpr int kMaxRetries = 5;
constexpr int kMaxRetriesUnanswered = 3;
constexpr std::chrono::seconds kMaxRequestedWait = 1h;

std::optional<std::chrono::seconds> parse_seconds(std::string_view text) {
  std::uint32_t seconds = 0;
  const char* last = text.data() + text.size();
  const auto [end, error] = std::from_chars(text.data(), last, seconds);
  if (error != std::errc() || (end != last && *end != '.')) return std::nullopt;
  return std::chrono::seconds(seconds + (end == last ? 0LL : 1LL));
}

// The header lists quotas as `"api";r=0;t=55`: r requests remain, until a reset in t seconds.
std::optional<std::chrono::seconds> wait_for_quotas(std::string_view header) {
  std::optional<std::chrono::seconds> longest;
  for (std::string quota : split_list(header, ',')) {
    std::erase(quota, ' ');
    const std::vector<std::string> parameters = split_list(quota, ';');
    if (std::ranges::count(parameters, "r=0") == 0) continue;
    for (const std::string_view parameter : parameters) {
      const auto reset =
          parameter.starts_with("t=") ? parse_seconds(parameter.substr(2)) : std::nullopt;
      if (reset > longest) longest = reset;
    }
  }
  return longest;
}

// The header has a number of seconds or a date. The server's clock may differ from ours.
std::optional<std::chrono::seconds> wait_for_retry_after(const Response& response) {
  const std::string header = response.header("retry-after");
  if (const auto seconds = parse_seconds(header)) return seconds;
  const auto then = parse_http_date(header);
  if (!then) return std::nullopt;
  const std::time_t sent = parse_http_date(response.header("date")).value_or(std::time(nullptr));
  return std::chrono::seconds(std::max<std::time_t>(*then - sent, 0));
}

}  // namespace

std::optional<std::chrono::milliseconds> Backoff::next_wait(const NetworkError& error,
                                                            bool server_has_answered) {
  const int earlier = failures_++;
  if (earlier >= (server_has_answered ? kMaxRetries : kMaxRetriesUnanswered)) return std::nullopt;
  if (!server_has_answered) return 250ms * (1 << earlier);
  if (!error.requested_wait) return std::min<std::chrono::seconds>(1s * (1 << earlier), 8s);
  if (*error.requested_wait > kMaxRequestedWait) return std::nullopt;
  // Servers round down to whole seconds, so a wait of just that long may be too short.
  return *error.requested_wait + (*error.requested_wait > 0s ? 1000ms : 250ms);
}

std::optional<std::chrono::seconds> requested_wait(const Response& response) {
  return std::max(wait_for_quotas(response.header("ratelimit")), wait_for_retry_after(response));
}

}  // namespace plait::formats::hub
