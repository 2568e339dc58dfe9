// How a chat template deals with function calls.
#pragma once
#include "plait/chat.h"
#include "text/chat_template.h"

namespace plait::text {

// How a model writes a call of f with x = 1.
enum class CallSyntax {
  hermes,        // <tool_call>{"name": "f", "arguments": {"x": 1}}</tool_call>
  qwen_xml,      // <tool_call><function=f><parameter=x>1</parameter></function></tool_call>
  llama,         // {"name": "f", "parameters": {"x": 1}}
  mistral_list,  // [TOOL_CALLS][{"name": "f", "arguments": {"x": 1}}]
  mistral,       // [TOOL_CALLS]f[ARGS]{"x": 1}
  harmony,       // <|channel|>commentary to=functions.f<|message|>{"x": 1}
  unknown,       // The template teaches some other way.
};

// What a template was seen to do.
struct ChatSyntax {
  CallSyntax calls = CallSyntax::hermes;  // Its model is taught this if the template has none.
  bool thinks = false;                    // Its model may begin an answer with <think>.
};

ChatSyntax probe_syntax(const ChatTemplate& chat_template);

}  // namespace plait::text
