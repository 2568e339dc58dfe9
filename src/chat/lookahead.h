// Matching the start of a text that is still arriving.
#pragma once
#include <algorithm>
#include <initializer_list>
#include <string_view>

#include "chat/tools.h"

namespace plait::chat {

inline constexpr std::string_view kWhitespace = " \t\r\n";

// Each step goes on from the last, and does nothing once one has failed. A match is tried anew as
// text arrives, so it may look only so far ahead, which keeps the total time linear.
class Lookahead {
 public:
  explicit Lookahead(std::string_view text) : text_(text.substr(0, kMaxBytes)) {}

  bool matches() const { return state_ == State::matches; }
  // Whether more text could still make it match.
  bool is_undecided() const { return state_ == State::undecided; }
  size_t length() const { return at_; }

  Lookahead& text(std::string_view wanted) {
    if (!matches()) return *this;
    if (rest().starts_with(wanted)) return advance(wanted.size());
    if (wanted.starts_with(rest())) return run_out();
    state_ = State::differs;
    return *this;
  }

  // None of them may begin with another.
  Lookahead& one_of(std::initializer_list<std::string_view> choices) {
    Lookahead best = *this;
    for (const std::string_view choice : choices) {
      const Lookahead tried = Lookahead(*this).text(choice);
      if (tried.matches()) return *this = tried;
      if (!best.is_undecided()) best = tried;
    }
    return *this = best;
  }

  // Takes `longer`, a copy of this one that has gone further, unless it has turned out to differ.
  Lookahead& optionally(const Lookahead& longer) {
    return longer.state_ == State::differs ? *this : *this = longer;
  }
  Lookahead& optionally(std::string_view wanted) {
    return optionally(Lookahead(*this).text(wanted));
  }

  // Requires `wanted` to come next, but does not skip it.
  Lookahead& before(std::string_view wanted) {
    return text(wanted).matches() ? (at_ -= wanted.size(), *this) : *this;
  }

  Lookahead& space() { return matches() ? advance(rest().find_first_not_of(kWhitespace)) : *this; }
  Lookahead& token(std::string_view wanted) { return space().text(wanted); }

  Lookahead& name(std::string_view& found) {
    if (!matches()) return *this;
    const std::string_view left = rest();
    found = {left.begin(), std::ranges::find_if_not(left, is_tool_name_character)};
    return found.size() == left.size() ? run_out() : advance(found.size());
  }

  // Skips `end` too.
  Lookahead& until(std::string_view end, std::string_view& found) {
    if (!matches()) return *this;
    const size_t length = rest().find(end);
    found = rest().substr(0, length);
    return advance(length).text(end);
  }

 private:
  enum class State { matches, undecided, differs };
  static constexpr size_t kMaxBytes = kMaxToolNameLength + 384;

  std::string_view rest() const { return text_.substr(at_); }

  Lookahead& advance(size_t bytes) {
    if (bytes == std::string_view::npos) return run_out();
    at_ += bytes;
    return *this;
  }

  Lookahead& run_out() {
    state_ = text_.size() < kMaxBytes ? State::undecided : State::differs;
    return *this;
  }

  std::string_view text_;
  size_t at_ = 0;
  State state_ = State::matches;
};

}  // namespace plait::chat
