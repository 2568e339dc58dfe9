// The functions that a chat completion offers, and what it demands of their use.
#pragma once
#include <vector>

#include "api/field.h"
#include "plait/chat_turn.h"

namespace plait::api::openai {

std::vector<ToolDefinition> read_tools(const Field& list);

// Reads tool_choice and parallel_tool_calls.
ToolChoice read_tool_choice(Body& body, const std::vector<ToolDefinition>& tools);

}  // namespace plait::api::openai
