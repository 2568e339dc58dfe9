// The two ends of a streaming parser: the text that it has not taken yet, and the text that it
// gives.
#pragma once
#include <algorithm>
#include <string>
#include <string_view>
#include <utility>

#include "base/strings.h"
#include "chat/lookahead.h"

namespace plait::chat {

// Between pushes, it holds no more than one Lookahead reads.
class ArrivingText {
 public:
  struct Stretch {
    std::string_view text;
    bool is_last;  // The marker comes next.
  };

  void append(std::string_view text) {
    dropped_ += at_;
    text_.erase(0, std::exchange(at_, 0)).append(text);
  }
  void end() { has_ended_ = true; }

  bool has_ended() const { return has_ended_; }
  size_t offset() const { return dropped_ + at_; }  // It counts all that was ever taken.
  std::string_view rest() const { return std::string_view(text_).substr(at_); }
  Lookahead look() const { return {rest(), has_ended_}; }

  std::string_view take(size_t bytes = std::string_view::npos) {
    const std::string_view taken = rest().substr(0, bytes);
    at_ += taken.size();
    return taken;
  }
  std::string_view take_space() { return take(rest().find_first_not_of(kWhitespace)); }

  // Stops short of what could be the start of the marker. An empty one never comes.
  Stretch take_before(std::string_view marker) {
    if (marker.empty()) return {take(), false};
    const size_t found = rest().find(marker);
    if (found != std::string_view::npos) return {take(found), true};
    size_t overlap = has_ended_ ? 0 : std::min(rest().size(), marker.size());
    while (!rest().ends_with(marker.substr(0, overlap))) --overlap;
    return {take(rest().size() - overlap), false};
  }

 private:
  std::string text_;
  size_t at_ = 0;
  size_t dropped_ = 0;
  bool has_ended_ = false;
};

// Holds whitespace back, so that it can be dropped where it stands next to markup.
class TrimmingWriter {
 public:
  void write(std::string_view text, std::string& to) {
    const size_t end = text.find_last_not_of(kWhitespace) + 1;
    if (end > 0) {
      const bool follows_markup = std::exchange(drops_space_, false);
      if (!follows_markup) {
        to += space_;
      } else if (has_text_) {
        to += '\n';
      }
      to += follows_markup ? trim(text) : text.substr(0, end);
      has_text_ = true;
      space_.clear();
    }
    space_ += text.substr(end);
  }

  // A new message begins. A line break parts it from the text of an earlier one.
  void begin_message() { drops_space_ = true; }
  void drop_space() {
    space_.clear();
    drops_space_ = drops_space_ || !has_text_;
  }
  void flush(std::string& to) {
    if (!drops_space_) to += std::exchange(space_, {});
  }

 private:
  std::string space_;
  bool has_text_ = false;
  bool drops_space_ = false;
};

}  // namespace plait::chat
