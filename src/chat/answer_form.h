// How the answers to one chat request are written: what is parsed out of them, and enforced.
#pragma once
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "chat/tools.h"
#include "text/syntax/answer_syntax.h"
#include "text/tokenizer.h"

namespace plait::chat {

enum class Thinking {
  absent,
  possible,  // The answer may begin with a thought.
  begun,     // The prompt has opened one.
};

// By default, an answer is all content.
struct AnswerForm {
  text::AnswerSyntax syntax;
  Thinking thinking = Thinking::absent;
  ToolUse tool_use;
  bool is_formatted = false;  // It has a response_format, so no call can follow content.
  // The request promises something of every call, so only the enforced syntax is read.
  bool is_guaranteed = false;
  bool is_continued = false;  // The prompt ends in the middle of its thought or its content.
  std::optional<text::Tokenizer> tokenizer;  // With it, a thought's last token is found.

  std::vector<std::string> markers() const;  // Returns GenerationConfig::markers.
  std::vector<std::string> stops() const;    // These join the request's own.
};

// `prompt_end` is the last few tokens' text.
AnswerForm answer_form(const text::AnswerSyntax& syntax, std::string_view prompt_end,
                       ToolUse tool_use, bool is_formatted);

// For a prompt that ends with `content`, the start of the answer.
void continue_answer(AnswerForm& form, std::string_view content);

// Whether a call that opens so looks like any JSON or any text, and so counts only at the start.
bool is_bare_opener(std::string_view open);

}  // namespace plait::chat
