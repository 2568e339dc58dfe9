// Follows the server-sent events (SSE) of one completion, to tell what was delivered and when.
#pragma once
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/json_fwd.h"

namespace plait::cli {

// Times count from the sending of the request.
struct Delivery {
  std::int64_t tokens = 0;      // The sum over all samples.
  bool counted_chunks = false;  // The server gave no count, so `tokens` may be too low.
  std::optional<std::int64_t> prompt_tokens;
  double first_token_seconds = 0;
  double last_token_seconds = 0;
  std::optional<double> seconds_per_token;  // Unset if each sample came in one chunk.
};

// Both functions throw an Error, whose message is a clause, for an answer that must not count.
class StreamedAnswer {
 public:
  StreamedAnswer(int n, int max_tokens) : max_tokens_(max_tokens), samples_(n) {}

  void read(std::string_view bytes, double seconds);
  Delivery finish() const;

 private:
  struct Sample {
    int chunks = 0;  // Only chunks with text count.
    double first_seconds = 0;
    double last_seconds = 0;
    std::string finish_reason;
    std::optional<std::int64_t> reported_tokens;
  };

  void read_event(std::string_view data, double seconds);
  Sample& read_choice(const Json& choice, double seconds);
  std::optional<std::int64_t> reported_tokens() const;

  int max_tokens_;
  std::vector<Sample> samples_;
  std::string unended_line_;
  bool any_event_ = false;
  std::vector<std::int64_t> reported_apart_;  // Token counts from chunks that had no choice.
  std::optional<std::int64_t> prompt_tokens_;
};

// The message of an error in OpenAI's shape, or else the start of the text.
std::string error_message(std::string_view body);

}  // namespace plait::cli
