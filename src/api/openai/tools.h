// The functions that a chat completion offers, and what it demands of their use.
#pragma once
#include <string>
#include <vector>

#include "api/field.h"
#include "plait/chat_turn.h"

namespace plait::api::openai {

bool is_custom(const Field& tool);  // It also takes a call.

std::vector<ToolDefinition> read_tools(const Field& list);
std::string read_tools_json(const Field& list);  // Gives Conversation::tools_json.

// Reads tool_choice and parallel_tool_calls.
ToolChoice read_tool_choice(Body& body, const std::vector<ToolDefinition>& tools);

}  // namespace plait::api::openai
