#include "text/stop_strings.h"

#include <algorithm>
#include <utility>

#include "text/automaton.h"

namespace plait::text {

StopStrings::StopStrings(std::span<const std::string> stops) {
  if (!stops.empty()) automaton_ = std::make_shared<const Automaton>(stops);
}

StopMatcher::StopMatcher(StopStrings stops) : stops_(std::move(stops)) {}

StopMatcher::Result StopMatcher::push(std::string_view delta, bool may_stop) {
  if (stopped_) return {{}, true};
  // Moving no more than is dropped keeps the total linear, however much is held back.
  if (2 * released_ >= buffer_.size()) buffer_.erase(0, std::exchange(released_, 0));
  const std::size_t old_size = buffer_.size();
  buffer_ += delta;

  std::size_t end = buffer_.size();
  if (const Automaton* automaton = stops_.automaton_.get()) {
    for (std::size_t at = old_size; at < buffer_.size(); ++at) {
      state_ = automaton->next(state_, buffer_[at]);
      if (const std::int32_t bytes = automaton->longest_match(state_).bytes;
          may_stop && bytes > 0) {
        stopped_ = true;
        if (at + 1 - bytes < end) match_bytes_ = bytes;
        end = std::min(end, at + 1 - bytes);
      }
    }
    if (!stopped_) end -= automaton->depth(state_);
  }
  const std::size_t begin = std::exchange(released_, end);
  return {std::string_view(buffer_).substr(begin, end - begin), stopped_};
}

std::string_view StopMatcher::finish() {
  if (stopped_) return {};
  state_ = Automaton::kStart;
  return std::string_view(buffer_).substr(std::exchange(released_, buffer_.size()));
}

std::string_view StopMatcher::match() const {
  return std::string_view(buffer_).substr(released_, match_bytes_);
}

}  // namespace plait::text
