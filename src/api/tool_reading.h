// What the protocols' ways of listing tools have in common.
#pragma once
#include <string>
#include <string_view>
#include <vector>

#include "api/field.h"
#include "plait/chat_turn.h"

namespace plait::api {

// Appends a function that has a name, a description, strict, and a schema under `schema_key`.
// `prefix` goes before its name.
void add_tool(const Field& function, std::string_view schema_key,
              std::vector<ToolDefinition>& tools, std::string_view prefix = {});

// Reads the name of one of the tools.
std::string read_tool_name(const Field& name, const std::vector<ToolDefinition>& tools);

ToolChoice::Mode read_tool_mode(const Field& mode);  // Reads "none", "auto" or "required".

}  // namespace plait::api
