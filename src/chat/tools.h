// The functions that a request offers, and what it demands of their use.
#pragma once
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "base/json_fwd.h"
#include "plait/chat_turn.h"

namespace plait {
class JsonWriter;
}

namespace plait::chat {

inline constexpr size_t kMaxTools = 1024;
inline constexpr size_t kMaxToolNameLength = 128;

struct Tool {
  std::string name;
  std::string schema;  // It describes the object of arguments.
  std::string path;    // Errors name it, as in "tools[1].function.parameters".
  bool is_strict = false;
};

struct ToolUse {
  std::vector<Tool> tools;  // These may be called. The prompt may show more.
  bool is_required = false;
  bool is_parallel = true;
  bool is_restricted = false;  // tool_choice allows only some of those that the prompt shows.
  bool forbids_calls = false;  // It allows none of them.

  const Tool* find(std::string_view name) const;
};

bool is_tool_name_character(char character);
bool is_tool_name(std::string_view name);

ToolUse tool_use_of(const ChatRequest& request);  // Throws RequestError.

// These give Conversation::tools_json, and one item of it.
std::string tools_json(const std::vector<ToolDefinition>& tools);
void write_tool(JsonWriter& json, const ToolDefinition& tool);

size_t constraint_bytes(const Constraint& constraint);  // This counts its parts too.

// Returns the keys that a schema requires, if its `properties`, which must be an object, has them
// all.
std::optional<std::set<std::string_view>> required_properties(const Json& schema);

}  // namespace plait::chat
