// Finds a request's stop strings in text that arrives in pieces.
#pragma once
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

namespace plait::text {

class Automaton;

// Compiled once per request, in time linear in the strings. Copies are cheap and share the result.
class StopStrings {
 public:
  StopStrings() = default;                                   // Matches nothing.
  explicit StopStrings(std::span<const std::string> stops);  // Empty strings match nothing.

 private:
  friend class StopMatcher;

  std::shared_ptr<const Automaton> automaton_;  // Null if there are no strings.
};

// One per sample. The text that it returns lasts until its next call, and is whole characters if
// the pieces and the stop strings are.
class StopMatcher {
 public:
  struct Result {
    std::string_view text;  // Safe to send: no part of it can belong to a stop string.
    bool stopped;           // A stop string followed `text`. Later calls return no more text.
  };

  explicit StopMatcher(StopStrings stops = {});

  // If `piece` completes several stop strings, the text is cut before the one that begins first.
  Result push(std::string_view piece);

  // For when the text ends some other way: what was held back as the possible start of a stop.
  std::string_view finish();

 private:
  StopStrings stops_;
  std::int32_t state_ = 0;
  bool stopped_ = false;
  std::string buffer_;
  std::size_t released_ = 0;  // This much of the buffer has been returned already.
};

}  // namespace plait::text
