// A conversation, as a model's chat template takes it. All text is UTF-8.
#pragma once
#include <optional>
#include <string>
#include <vector>

namespace plait {

// A function call that the assistant made in an earlier turn.
struct ToolCall {
  std::string id;
  std::string name;
  std::string arguments_json;  // A JSON object.
};

struct Message {
  std::string role;                    // "system", "developer", "user", "assistant", "tool", ...
  std::optional<std::string> content;  // A turn that only calls tools has none.
  std::optional<std::string> name;
  std::optional<std::string> tool_call_id;  // The call that a "tool" message answers.
  std::optional<std::string> reasoning_content;
  std::vector<ToolCall> tool_calls;
};

struct Conversation {
  std::vector<Message> messages;
  std::string tools_json;            // A JSON array of tools in OpenAI's form, or empty.
  std::string template_kwargs_json;  // A JSON object, such as {"enable_thinking": false}, or empty.
  bool add_generation_prompt = true;  // Whether to end by opening the assistant's turn.
};

}  // namespace plait
