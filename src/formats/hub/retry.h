// When to try a failed request again, and how long to wait first.
#pragma once
#include <chrono>
#include <optional>

#include "formats/hub/http.h"

namespace plait::formats::hub {

// Exponential backoff with huggingface_hub's numbers: five more tries, after 1, 2, 4, 8 and 8
// seconds, or after as long as the server asks.
class Backoff {
 public:
  // Gives nothing if it is time to give up. A server that has never answered gets less than two
  // seconds in all, since the machine is then most likely offline.
  std::optional<std::chrono::milliseconds> next_wait(const NetworkError& error,
                                                     bool server_has_answered);

 private:
  int failures_ = 0;
};

// How long a reply asks the client to wait, by its RateLimit or Retry-After header.
std::optional<std::chrono::seconds> requested_wait(const Response& response);

}  // namespace plait::formats::hub
