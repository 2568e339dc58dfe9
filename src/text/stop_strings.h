// Finds a request's stop strings in text that arrives in deltas.
#pragma once
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

namespace plait::text {

class Automaton;

// They are compiled once per request, in linear time. Copies are cheap and share the automaton.
class StopStrings {
 public:
  StopStrings() = default;                                   // Matches nothing.
  explicit StopStrings(std::span<const std::string> stops);  // Empty strings match nothing.

 private:
  friend class StopMatcher;

  std::shared_ptr<const Automaton> automaton_;  // It is null if there are no strings.
};

// Each sample has one. Returned text lasts until its next call, and is whole characters if
// the deltas and the stop strings are.
class StopMatcher {
 public:
  struct Result {
    std::string_view text;  // It is safe to send: no part of it can belong to a stop string.
    bool stopped;           // A stop string followed `text`. Later calls return no more text.
  };

  explicit StopMatcher(StopStrings stops = {});

  // If `delta` completes several stop strings, the text is cut before the one that begins first.
  // Without `may_stop`, those that it completes are passed over.
  Result push(std::string_view delta, bool may_stop = true);

  // When the text ends some other way, returns what was held back as the possible start of a stop.
  std::string_view finish();

  std::string_view match() const;  // Gives the stop string that ended the text, if one did.

 private:
  StopStrings stops_;
  std::int32_t state_ = 0;
  bool stopped_ = false;
  std::size_t match_bytes_ = 0;
  std::string buffer_;
  std::size_t released_ = 0;  // This much of the buffer has been returned already.
};

}  // namespace plait::text
