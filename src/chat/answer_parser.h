// The streaming reasoning parser and tool-call parser. It takes a chat answer apart, as it arrives,
// into reasoning, content and function calls. It knows no syntax but the one in its form.
#pragma once
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "chat/call_reader.h"

namespace plait::chat {

// Each sample has one. The result does not depend on how the text is cut, and takes linear time.
// Only markup and the whitespace around it are dropped: what turns out to be no call is content.
class AnswerParser {
 public:
  explicit AnswerParser(std::shared_ptr<const AnswerForm> form);

  // Both append to `answer`. The text must be whole characters, and so is what they append.
  void push(std::string_view text, ParsedAnswer& answer);
  // `is_cut` says that the model had more to say.
  void finish(ParsedAnswer& answer, bool is_cut = false);

  bool has_whole_calls() const { return has_calls_from_thought_ || content_.has_whole_calls(); }

 private:
  // Calls at the end of a thought count if the model says no more. Until that is known, their text
  // is held.
  struct ThoughtEnd {
    CallReader reader;
    ParsedAnswer parsed;
    std::string held;
    size_t released = 0;
  };

  // Each of these states takes what it can of the text, and returns false when it needs more.
  using State = bool (AnswerParser::*)(ParsedAnswer&);
  bool before_message(ParsedAnswer& answer);
  bool in_thought(ParsedAnswer& answer);
  bool in_content(ParsedAnswer& answer);

  bool begin_thought(const text::Tags& tags);
  void release_thought(ParsedAnswer& answer, size_t end);
  void take_calls_from_thought(ParsedAnswer& answer);

  std::shared_ptr<const AnswerForm> form_;
  State state_ = &AnswerParser::before_message;
  ArrivingText input_;
  std::string_view closer_;  // It ends the thought or the content. The form holds it.
  std::string space_;        // This whitespace is dropped if markup follows.
  bool may_think_;

  TrimmingWriter reasoning_;
  CallReader content_;
  std::optional<ThoughtEnd> thought_end_;
  bool has_calls_from_thought_ = false;
};

}  // namespace plait::chat
