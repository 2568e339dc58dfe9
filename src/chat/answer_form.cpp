#include "chat/answer_form.h"

#include "base/error.h"
#include "base/strings.h"
#include "chat/xml_parameters.h"

namespace plait::chat {
namespace {

Thinking thinking_after(std::string_view prompt_end, bool template_thinks, bool is_constrained) {
  prompt_end = trim(prompt_end);
  if (prompt_end.ends_with(kThinkingStart)) return Thinking::begun;
  // Fine-tuned models often think without their template's knowledge. But a constraint leaves room
  // for thinking only where it is to be expected.
  const bool is_expected = template_thinks && !prompt_end.ends_with(kThinkingEnd);
  return is_expected || !is_constrained ? Thinking::possible : Thinking::absent;
}

}  // namespace

std::string_view AnswerForm::call_opener() const {
  if (syntax == CallSyntax::llama) return "<|python_tag|>";
  if (syntax == CallSyntax::mistral || syntax == CallSyntax::mistral_list) return "[TOOL_CALLS]";
  return syntax == CallSyntax::harmony ? "to=functions." : "<tool_call>";
}

std::vector<std::string> AnswerForm::markers() const {
  if (syntax == CallSyntax::harmony) {
    return {"<|start|>", "<|channel|>", "<|constrain|>", "<|message|>", "<|end|>"};
  }
  std::vector<std::string> list;
  if (thinking != Thinking::absent) list = {std::string(kThinkingStart), std::string(kThinkingEnd)};
  if (tool_use.tools.empty()) return list;
  list.emplace_back(call_opener());
  if (syntax == CallSyntax::mistral) list.insert(list.end(), {"[CALL_ID]", "[ARGS]"});
  if (call_opener() == "<tool_call>") list.emplace_back("</tool_call>");
  return list;
}

AnswerForm answer_form(const text::ChatSyntax& syntax, std::string_view prompt_end,
                       ToolUse tool_use, bool is_formatted) {
  AnswerForm form{
      .syntax = syntax.calls, .tool_use = std::move(tool_use), .is_formatted = is_formatted};
  if (form.syntax == CallSyntax::unknown) {
    if (!form.tool_use.tools.empty() && !form.tool_use.is_required) {
      reject("tools",
             "This model's chat template offers tools with a call syntax that plait cannot read. "
             "Set tool_choice to \"required\" or to a function, or give another template with "
             "--chat-template.");
    }
    form.syntax = CallSyntax::hermes;
  }
  if (form.syntax != CallSyntax::harmony) {
    form.thinking =
        thinking_after(prompt_end, syntax.thinks, is_formatted || form.tool_use.is_required);
  }
  if (form.syntax == CallSyntax::qwen_xml) {
    for (Tool& tool : form.tool_use.tools) tool.encodings = parameter_encodings(tool.schema);
  }
  return form;
}

}  // namespace plait::chat
