// How a chat template deals with function calls, and conversations rewritten to suit it.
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
  CallSyntax calls = CallSyntax::hermes;  // render_prompt() teaches this if the template has none.
  bool thinks = false;                    // Its model may begin an answer with <think>.

  bool shows_tools = false;
  bool shows_calls = false;              // It shows the calls of earlier turns.
  bool shows_parallel_calls = false;     // It shows several calls in one turn.
  bool takes_bare_tools = true;          // It takes tools without a description or parameters.
  bool takes_text_and_reasoning = true;  // It takes both in a turn that makes a call.
};

ChatSyntax probe_syntax(const ChatTemplate& chat_template);

// Renders a conversation, after rewriting the tools and calls that the template would drop or
// refuse. Every failure is a RequestError.
MarkedText render_prompt(const ChatTemplate& chat_template, const ChatSyntax& syntax,
                         const Conversation& conversation);

}  // namespace plait::text
