// Matching the start of a text that is still arriving.
#pragma once
#include <algorithm>
#include <span>
#include <string>
#include <string_view>

#include "chat/tools.h"
#include "text/syntax/argument_syntax.h"

namespace plait::chat {

inline constexpr std::string_view kWhitespace = " \t\r\n";

// Each step goes on from the last, and does nothing once one has failed. A match is tried anew as
// text arrives, so it may look only so far ahead, which keeps the total time linear.
class Lookahead {
 public:
  // Once the text has ended, a choice no longer waits for a way that ran out of it.
  Lookahead(std::string_view text, bool has_ended)
      : text_(text.substr(0, kMaxBytes)), has_ended_(has_ended) {}

  bool matches() const { return state_ == State::matches; }
  bool ran_out() const { return state_ == State::ran_out; }  // More text could make it match.
  bool must_wait() const { return ran_out() && !has_ended_; }
  size_t length() const { return at_; }

  Lookahead& text(std::string_view wanted) {
    if (!matches()) return *this;
    if (rest().starts_with(wanted)) return advance(wanted.size());
    return wanted.starts_with(rest()) ? run_out() : differ();
  }

  // Matches a delimiter with any whitespace before it, where it has some, and around its brackets.
  // It does not skip whitespace at the end.
  Lookahead& delimiter(std::string_view wanted) {
    const auto is_in = [](std::string_view set, char byte) {
      return set.find(byte) != std::string_view::npos;
    };
    char previous = ' ';
    for (size_t at = 0; at < wanted.size() && matches(); previous = wanted[at++]) {
      const char next = wanted[at];
      if (is_in(kWhitespace, next)) continue;
      if (is_in(" \t\r\n>{}],", previous) || is_in("{}", next) ||
          (previous == '"' && is_in(",:", next)) || (previous == ':' && next == '"')) {
        space();
      }
      std::string_view ignored;
      if (next == text::kAnyWord) {
        const char end = at + 1 < wanted.size() ? wanted[at + 1] : ' ';
        run_of([&](char byte) { return byte != end && is_tool_name_character(byte); }, ignored);
      } else if (next == text::kAnyNumber) {
        run_of([](char byte) { return byte >= '0' && byte <= '9'; }, ignored);
      } else {
        text({&next, 1});
      }
    }
    return *this;
  }

  // Takes the first of the ways that matches. `step(look, way)` tries one.
  Lookahead& first_of(const auto& ways, const auto& step) {
    if (!matches()) return *this;
    bool some_ran_out = false;
    for (const auto& way : ways) {
      Lookahead tried = *this;
      step(tried, way);
      if (tried.matches() || tried.must_wait()) return *this = tried;
      some_ran_out = some_ran_out || tried.ran_out();
    }
    return some_ran_out ? run_out() : differ();
  }
  Lookahead& one_of(std::span<const std::string> delimiters) {
    return first_of(delimiters,
                    [](Lookahead& look, const std::string& way) { look.delimiter(way); });
  }

  // Takes `longer`, a copy of this one that has gone further, unless it has turned out to differ.
  Lookahead& optionally(const Lookahead& longer) {
    return longer.state_ == State::differs ? *this : *this = longer;
  }

  // Requires one of the bytes to come next, but does not skip it.
  Lookahead& before_any(std::string_view bytes) {
    if (!matches()) return *this;
    if (rest().empty()) return run_out();
    return bytes.find(rest()[0]) == std::string_view::npos ? differ() : *this;
  }

  Lookahead& space() { return matches() ? advance(rest().find_first_not_of(kWhitespace)) : *this; }

  // Takes one or more bytes that pass the test.
  Lookahead& run_of(const auto& is_member, std::string_view& found) {
    if (!matches()) return *this;
    const std::string_view left = rest();
    found = {left.begin(), std::ranges::find_if_not(left, is_member)};
    if (found.size() == left.size()) return run_out();
    return found.empty() ? differ() : advance(found.size());
  }

  Lookahead& differ() {
    state_ = State::differs;
    return *this;
  }

 private:
  enum class State { matches, ran_out, differs };
  static constexpr size_t kMaxBytes = kMaxToolNameLength + 512;

  std::string_view rest() const { return text_.substr(at_); }

  Lookahead& advance(size_t bytes) {
    if (bytes == std::string_view::npos) return run_out();
    at_ += bytes;
    return *this;
  }

  Lookahead& run_out() {
    state_ = text_.size() < kMaxBytes ? State::ran_out : State::differs;
    return *this;
  }

  std::string_view text_;
  bool has_ended_;
  size_t at_ = 0;
  State state_ = State::matches;
};

}  // namespace plait::chat
