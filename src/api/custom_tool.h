// OpenAI's custom tools, which take free text. To the model each is a function with one string.
#pragma once
#include <string>
#include <string_view>

#include "api/field.h"
#include "plait/chat_turn.h"

namespace plait::api {

// `grammar` has `syntax` and `definition`, or is absent. The first gives a tool the form in which
// the prompt shows it, and the second then gives it the one that is enforced.
void show_as_function(ToolDefinition& tool, const Field& grammar);
void enforce_grammar(ToolDefinition& tool, const Field& grammar);

// These convert between a custom tool's input and its function's arguments, which may be cut short.
std::string custom_arguments(std::string_view input);
std::string custom_input(const std::string& arguments);

}  // namespace plait::api
