#include "cli/streamed_answer.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "base/error.h"
#include "base/json.h"
#include "base/units.h"

namespace plait::cli {
namespace {

// Null if `object` has no such member, or is not an object.
const Json& member(const Json& object, const char* key) {
  static const Json kNull;
  const auto found = object.find(key);
  return found == object.end() ? kNull : *found;
}

std::optional<std::int64_t> count_of(const Json& value) {
  if (!value.is_number_unsigned() || value > INT32_MAX) return std::nullopt;
  return value.get<std::int64_t>();
}

bool is_text(const Json& value) { return value.is_string() && value != ""; }

bool has_text(const Json& choice) {
  const Json& delta = member(choice, "delta");
  return is_text(member(choice, "text")) || is_text(member(delta, "content")) ||
         is_text(member(delta, "reasoning_content")) || is_text(member(delta, "reasoning"));
}

}  // namespace

void StreamedAnswer::read(std::string_view bytes, double seconds) {
  constexpr std::string_view kData = "data:";
  for (size_t end = 0; (end = bytes.find('\n')) != bytes.npos; bytes.remove_prefix(end + 1)) {
    const std::string line = std::exchange(unended_line_, {}).append(bytes.substr(0, end));
    if (line.starts_with(kData)) read_event(std::string_view(line).substr(kData.size()), seconds);
  }
  unended_line_ += bytes;
  if (std::ssize(unended_line_) > 16 * kMiB) fail("a line of the stream is over 16 MiB long");
}

void StreamedAnswer::read_event(std::string_view data, double seconds) {
  any_event_ = true;
  const size_t start = data.find_first_not_of(" \r");
  if (start == data.npos || data.substr(start).starts_with("[DONE]")) return;
  const Json chunk = parse_json(data, "an event");
  if (!member(chunk, "error").is_null()) fail("the stream broke off: {}", error_message(data));

  Sample* sample = nullptr;
  for (const Json& choice : member(chunk, "choices")) sample = &read_choice(choice, seconds);
  const Json& usage = member(chunk, "usage");
  if (const auto tokens = count_of(member(usage, "prompt_tokens"))) prompt_tokens_ = tokens;
  if (const auto tokens = count_of(member(usage, "completion_tokens"))) {
    if (sample != nullptr) {
      sample->reported_tokens = tokens;
    } else {
      reported_apart_.push_back(*tokens);
    }
  }
}

StreamedAnswer::Sample& StreamedAnswer::read_choice(const Json& choice, double seconds) {
  const std::int64_t index = count_of(member(choice, "index")).value_or(0);
  if (index >= std::ssize(samples_))
    fail("a sample has the index {}, but n is {}", index, samples_.size());
  Sample& sample = samples_[index];
  if (has_text(choice)) {
    if (sample.chunks++ == 0) sample.first_seconds = seconds;
    sample.last_seconds = seconds;
  }
  if (const Json& reason = member(choice, "finish_reason"); is_text(reason)) {
    sample.finish_reason = reason.get<std::string>();
    if (reason == "error" || reason == "abort")
      fail("a sample ended with \"{}\"", sample.finish_reason);
    // Special tokens, and parts of characters, have no text.
    if (sample.chunks == 0) sample.first_seconds = sample.last_seconds = seconds;
  }
  return sample;
}

// OpenAI counts a whole request in one last chunk. llama.cpp counts each sample: in its last chunk
// for a completion, and in a chunk of its own for a chat.
std::optional<std::int64_t> StreamedAnswer::reported_tokens() const {
  if (reported_apart_.size() == samples_.size())
    return std::reduce(reported_apart_.begin(), reported_apart_.end());
  if (!reported_apart_.empty()) return reported_apart_.back();
  std::optional<std::int64_t> tokens;
  for (const Sample& sample : samples_) {
    if (sample.reported_tokens) tokens = tokens.value_or(0) + *sample.reported_tokens;
  }
  return tokens;
}

Delivery StreamedAnswer::finish() const {
  if (!any_event_) fail("the reply is not a stream of events");
  const auto ended = std::ranges::count_if(
      samples_, [](const Sample& sample) { return !sample.finish_reason.empty(); });
  if (ended < std::ssize(samples_))
    fail("the stream ended with {} of {} samples finished", ended, samples_.size());

  const std::optional<std::int64_t> reported = reported_tokens();
  const std::int64_t asked = std::ssize(samples_) * max_tokens_;
  if (reported > asked)
    fail("the server counts {} tokens, but {} were asked for", *reported, asked);
  Delivery delivery{.tokens = reported.value_or(0),
                    .prompt_tokens = prompt_tokens_,
                    .first_token_seconds = samples_[0].first_seconds};
  double chunks = 0;
  double gaps = 0;
  double gap_seconds = 0;
  for (const Sample& sample : samples_) {
    if (!reported) {
      const bool is_full = sample.finish_reason == "length";
      delivery.tokens += is_full ? max_tokens_ : sample.chunks;
      delivery.counted_chunks |= !is_full;
    }
    delivery.first_token_seconds = std::min(delivery.first_token_seconds, sample.first_seconds);
    delivery.last_token_seconds = std::max(delivery.last_token_seconds, sample.last_seconds);
    chunks += sample.chunks;
    gaps += std::max(sample.chunks - 1, 0);
    gap_seconds += sample.last_seconds - sample.first_seconds;
  }
  if (delivery.tokens == 0) fail("the answer has no tokens");
  // Nothing says how many tokens a chunk holds, so each is taken to hold the mean.
  const double tokens = static_cast<double>(delivery.tokens);
  if (gaps > 0) delivery.seconds_per_token = gap_seconds / (gaps * tokens / chunks);
  return delivery;
}

std::string error_message(std::string_view body) {
  std::string message(body);
  try {
    const Json document = parse_json(body, "an error");
    const Json& error = member(document, "error");
    for (const Json* text : {&member(error, "message"), &error, &member(document, "message")}) {
      if (is_text(*text)) message = text->get<std::string>();
    }
  } catch (const Error&) {
    // A proxy's page, perhaps, which is shown as it is.
  }
  message.resize(std::min<size_t>(message.size(), 300));
  std::ranges::replace_if(
      message, [](unsigned char c) { return c < ' '; }, ' ');
  return message;
}

}  // namespace plait::cli
