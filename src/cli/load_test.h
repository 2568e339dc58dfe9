// Puts a load on any server that speaks OpenAI's API, and measures what it delivers.
#pragma once
#include <cstdint>
#include <map>
#include <optional>
#include <string>

namespace plait::cli {

struct LoadSettings {
  std::string url;  // The server, its /v1, or a whole route.
  std::string model;
  std::string api_key;
  int clients = 1;              // Each sends its next request when its last one ends.
  std::optional<int> requests;  // The total. The default is four for each client.
  int prompt_tokens = 0;
  int max_tokens = 0;
  int n = 1;
  int timeout_seconds = 600;          // It applies to each request.
  std::optional<std::uint64_t> seed;  // It seeds the prompts, and is random if unset.
  std::string extra_body = "{}";      // Merged into each request. A null removes its field.
};

struct Percentiles {
  double p50;
  double p99;
};

// A request that failed counts in `failures` and nowhere else.
struct LoadResult {
  std::string url;
  int requests = 0;
  int completed = 0;
  int short_answers = 0;      // These completed with fewer tokens than were asked for.
  int uncounted_answers = 0;  // These were short and had no usage, so chunks were counted.
  std::map<std::string, int> failures;  // Counts the failed requests by their reason.

  std::int64_t tokens = 0;
  double seconds = 0;                        // From the first request to the last token.
  std::optional<double> mean_prompt_tokens;  // The server counts these.
  std::optional<Percentiles> first_token_seconds;
  std::optional<Percentiles> seconds_per_token;
  std::optional<Percentiles> request_seconds;

  double tokens_per_second() const {
    return tokens > 0 ? static_cast<double>(tokens) / seconds : 0;
  }
};

// Throws UsageError for settings that cannot be used.
LoadResult run_load_test(const LoadSettings& settings);

}  // namespace plait::cli
