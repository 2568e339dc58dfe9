#include "chat/answer_form.h"

#include <algorithm>
#include <utility>

#include "base/strings.h"
#include "text/syntax/pieces.h"

namespace plait::chat {
namespace {

Thinking thinking_after(std::string_view prompt_end, const text::AnswerSyntax& syntax,
                        bool is_constrained) {
  if (!syntax.next_message.empty()) return Thinking::possible;
  prompt_end = trim(prompt_end);
  if (prompt_end.ends_with(syntax.thinking[0].open)) return Thinking::begun;
  // Fine-tuned models often think without their template's knowledge. But a constraint leaves room
  // for thinking only where it is to be expected.
  const bool is_expected = syntax.thinks && !prompt_end.ends_with(syntax.thinking[0].close);
  return is_expected || !is_constrained ? Thinking::possible : Thinking::absent;
}

}  // namespace

std::vector<std::string> AnswerForm::markers() const {
  std::vector<std::string> list = syntax.markers;
  if (thinking == Thinking::absent) {
    std::erase_if(list, [&](const std::string& marker) {
      return std::ranges::any_of(syntax.thinking, [&](const text::Tags& tags) {
        return (tags.open + tags.close).find(marker) != std::string::npos;
      });
    });
  }
  if (!tool_use.tools.empty()) {
    list.insert(list.end(), syntax.call_markers.begin(), syntax.call_markers.end());
  }
  return list;
}

// A model that knows of calls only from its prompt often goes on to make up their results. The
// parser does without the closing tag.
std::vector<std::string> AnswerForm::stops() const {
  if (syntax.origin != text::SyntaxOrigin::taught || tool_use.tools.empty()) return {};
  return {"</tool_call><tool_response>", "</tool_call>\n<tool_response>",
          "</tool_call>\n\n<tool_response>"};
}

AnswerForm answer_form(const text::AnswerSyntax& syntax, std::string_view prompt_end,
                       ToolUse tool_use, bool is_formatted) {
  const bool is_guaranteed = tool_use.is_required || !tool_use.is_parallel ||
                             tool_use.is_restricted || tool_use.forbids_calls ||
                             std::ranges::any_of(tool_use.tools, &Tool::is_strict);
  const Thinking thinking =
      thinking_after(prompt_end, syntax, is_formatted || tool_use.is_required);
  AnswerForm form{syntax, thinking, std::move(tool_use), is_formatted, is_guaranteed};
  if (is_guaranteed || is_formatted) form.syntax.stray_calls.clear();
  return form;
}

void continue_answer(AnswerForm& form, std::string_view content) {
  if (content.empty()) return;
  const text::Tags& tags = form.syntax.thinking[0];
  const size_t open = content.rfind(tags.open);
  const bool thinks =
      open != std::string_view::npos && content.find(tags.close, open) == std::string_view::npos;
  form.thinking = thinks ? Thinking::begun : Thinking::absent;
  form.is_continued = true;
}

bool is_bare_opener(std::string_view open) {
  return open.empty() || open[0] == '{' ||
         (open[0] == '[' && !text::is_tag(text::pieces_of(open)[0]));
}

}  // namespace plait::chat
