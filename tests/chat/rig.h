// Forms for small templates, and what the parser and the grammar make of an answer.
#pragma once
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/json_fwd.h"
#include "chat/answer_parser.h"
#include "grammar/network.h"

namespace plait::chat {

Json small_templates();  // By kind, each with its "template", and an "answer" that it prints.

// It offers f, which has a parameter of each type, and g, which takes anything.
ToolUse usual_tools();
std::shared_ptr<const AnswerForm> form_of(const std::string& kind, std::string_view prompt_end = "",
                                          bool is_formatted = false);

// Gives "(reasoning)content|f{...}|g{...}", with "..." after a call that is cut off.
std::string parsed(const std::shared_ptr<const AnswerForm>& form,
                   const std::vector<std::string_view>& deltas);
std::vector<std::string_view> characters_of(std::string_view text);

grammar::Network grammar_of(const AnswerForm& form);
bool is_allowed(const grammar::Network& network, std::string_view text);
inline bool is_allowed(const AnswerForm& form, std::string_view text) {
  return is_allowed(grammar_of(form), text);
}

}  // namespace plait::chat
