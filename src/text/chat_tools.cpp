#include "text/chat_tools.h"

#include "plait/error.h"

namespace plait::text {
namespace {

bool has_part(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

// `prompt` offers the function "probe" and holds a call of it.
CallSyntax syntax_seen_in(std::string_view prompt) {
  if (has_part(prompt, "to=functions.probe")) return CallSyntax::harmony;
  if (has_part(prompt, "[TOOL_CALLS]probe")) return CallSyntax::mistral;
  if (has_part(prompt, "[TOOL_CALLS]")) return CallSyntax::mistral_list;
  if (has_part(prompt, "<tool_call>")) {
    if (has_part(prompt, "<parameter=")) return CallSyntax::qwen_xml;
    if (has_part(prompt, R"("arguments")")) return CallSyntax::hermes;
  }
  if (has_part(prompt, R"({"name": "probe", "parameters":)")) return CallSyntax::llama;
  return CallSyntax::unknown;
}

}  // namespace

ChatSyntax probe_syntax(const ChatTemplate& chat_template) {
  const std::string tools = R"([{"type": "function", "function": {
      "name": "probe", "description": "A test", "parameters": {"type": "object",
      "properties": {"x": {"type": "string", "description": "A text"}}, "required": ["x"]}}}])";
  const Message question{"user", "Question"};
  const auto prompt = [&](std::vector<Message> messages, const std::string& offered) {
    try {
      return chat_template.render_exact({std::move(messages), offered});
    } catch (const RequestError&) {
      return std::string();
    }
  };
  const Message call{.role = "assistant", .tool_calls = {{"abcdefghi", "probe", R"({"x": "1"})"}}};
  const Message result{.role = "tool", .content = "Result", .tool_call_id = "abcdefghi"};

  const std::string offer = prompt({question}, tools);
  ChatSyntax syntax{.thinks = chat_template.mentions("think>")};
  if (has_part(offer, "probe")) {
    syntax.calls = syntax_seen_in(offer + prompt({question, call, result}, tools));
  }
  return syntax;
}

}  // namespace plait::text
