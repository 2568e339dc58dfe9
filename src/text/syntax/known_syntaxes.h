// What probing cannot show, because a template does not print it. docs/function-calling.md lists
// each entry.
#pragma once
#include "text/chat_template.h"
#include "text/syntax/answer_syntax.h"

namespace plait::text {

CallSyntax hermes_calls();
void add_known_syntax(const ChatTemplate& chat_template, AnswerSyntax& syntax);

}  // namespace plait::text
