// How the answers to one chat request are written: what is parsed out of them, and enforced.
#pragma once
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "chat/tools.h"
#include "text/chat_tools.h"

namespace plait::chat {

using text::CallSyntax;

inline constexpr std::string_view kThinkingStart = "<think>";
inline constexpr std::string_view kThinkingEnd = "</think>";

enum class Thinking {
  absent,
  possible,  // The answer may begin with <think>.
  begun,     // The prompt ends with <think>.
};

// By default, an answer is all content.
struct AnswerForm {
  CallSyntax syntax = CallSyntax::hermes;
  Thinking thinking = Thinking::absent;
  ToolUse tool_use;
  bool is_formatted = false;  // It has a response_format, so no call can follow content.

  // Returns the text that opens a call. Llama may leave it out.
  std::string_view call_opener() const;
  std::vector<std::string> markers() const;  // Returns GenerationConfig::markers.
};

// `prompt_end` is the last few tokens' text. Throws a RequestError if calls could not be read.
AnswerForm answer_form(const text::ChatSyntax& syntax, std::string_view prompt_end,
                       ToolUse tool_use, bool is_formatted);

}  // namespace plait::chat
