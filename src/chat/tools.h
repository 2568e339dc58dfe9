// The functions that a request offers, and what it demands of their use.
#pragma once
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "base/json_fwd.h"
#include "plait/chat_turn.h"

namespace plait::chat {

inline constexpr size_t kMaxTools = 1024;
inline constexpr size_t kMaxToolNameLength = 128;

// How a parameter's value is written in a syntax that is not JSON.
enum class ValueEncoding {
  json,
  text,          // A string is written without quotes.
  text_or_null,  // So is this one, but the word null means null.
  quoted,        // A string is quoted, since its schema can be enforced only on JSON.
};

struct Tool {
  std::string name;
  std::string schema;  // It describes the object of arguments.
  std::string path;    // Errors name it, as in "tools[1].function.parameters".
  bool is_strict = false;
  std::map<std::string, ValueEncoding, std::less<>> encodings;  // Only qwen_xml has these.
};

struct ToolUse {
  std::vector<Tool> tools;  // These may be called. The prompt may show more.
  bool is_required = false;
  bool is_parallel = true;
  bool is_restricted = false;  // tool_choice allows only some of those that the prompt shows.

  const Tool* find(std::string_view name) const;
};

bool is_tool_name_character(char character);
bool is_tool_name(std::string_view name);

ToolUse tool_use_of(const ChatRequest& request);  // Throws RequestError.

// Returns Conversation::tools_json.
std::string tools_json(const std::vector<ToolDefinition>& tools);

size_t constraint_bytes(const Constraint& constraint);  // This counts its parts too.

// Returns the keys that a schema requires, if its `properties`, which must be an object, has them
// all.
std::optional<std::set<std::string_view>> required_properties(const Json& schema);

}  // namespace plait::chat
