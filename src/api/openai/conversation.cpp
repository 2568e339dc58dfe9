#include "api/openai/conversation.h"

#include <algorithm>
#include <array>

#include "api/content.h"
#include "api/settings.h"
#include "base/error.h"
#include "base/json_writer.h"

namespace plait::api::openai {
namespace {

// Templates tend to drop a turn whose role they do not know, so a misspelt one must not reach them.
constexpr std::array<std::string_view, 5> kRoles = {"system", "developer", "user", "assistant",
                                                    "tool"};

std::string read_chat_part(const Field& part, const std::string& type) {
  if (type != "text" && type != "refusal") reject_media(part, type);
  return part[type].as<std::string>();
}

ToolCall read_tool_call(const Field& call) {
  const Field function = call["function"];
  const Field arguments = function["arguments"];
  ToolCall result{.id = call["id"].maybe<std::string>().value_or(""),
                  .name = function["name"].as<std::string>()};
  // OpenAI's clients send the arguments as a string, and MLC's as an object.
  result.arguments_json = arguments.is_string() ? arguments.as<std::string>() : arguments.json();
  if (result.arguments_json.empty()) result.arguments_json = "{}";
  return result;
}

// Leaves out the null members of a tool and of its function. Within a schema, a null is a value.
void write_tool(JsonWriter& json, const Field& object, bool is_function = false) {
  json.object([&] {
    for (const auto& member : object.members()) {
      const bool opens = !is_function && member.first == "function" && member.second.is_object();
      json.key(member.first);
      opens ? write_tool(json, member.second, true) : json.raw(member.second.json());
    }
  });
}

std::string read_tools_json(const Field& tools) {
  std::string list;
  if (tools.size() == 0) return list;
  JsonWriter json(list);
  json.array([&] {
    for (size_t index = 0; index < tools.size(); ++index) write_tool(json, tools[index]);
  });
  return list;
}

}  // namespace

Message read_message(const Field& field, bool needs_content) {
  if (!field) field.reject_as_not("an object");
  Message message{.role = field["role"].as<std::string>()};
  if (std::ranges::count(kRoles, message.role) == 0) {
    field["role"].reject_as_not("system, developer, user, assistant or tool");
  }
  if (const Field content = field["content"];
      content || (needs_content && message.role == "user")) {
    message.content = read_content(content, read_chat_part);
  } else {
    message.content = field["refusal"].maybe<std::string>();
  }
  message.name = field["name"].maybe<std::string>();
  message.tool_call_id = field["tool_call_id"].maybe<std::string>();
  message.reasoning_content = field["reasoning_content"].maybe<std::string>();
  if (!message.reasoning_content)
    message.reasoning_content = field["reasoning"].maybe<std::string>();
  const Field calls = field["tool_calls"];
  for (size_t index = 0; index < calls.size(); ++index) {
    message.tool_calls.push_back(read_tool_call(calls[index]));
  }
  for (const char* key : {"function_call", "audio"}) {
    if (const Field other = field[key]) {
      reject(other.path(), "{} is not supported. Use content and tool_calls.", other.path());
    }
  }
  return message;
}

Conversation read_conversation(Body& body) {
  Conversation conversation;
  const Field messages = body["messages"];
  if (messages.size() == 0) messages.reject_as_not("an array of at least one message");
  for (size_t index = 0; index < messages.size(); ++index) {
    conversation.messages.push_back(read_message(messages[index]));
  }
  conversation.tools_json = read_tools_json(body["tools"]);
  conversation.template_kwargs_json =
      read_template_kwargs(body, {.effort = body["reasoning_effort"].maybe<std::string>(),
                                  .verbosity = body["verbosity"].maybe<std::string>()});
  conversation.add_generation_prompt = body["add_generation_prompt"].maybe<bool>().value_or(true);
  conversation.continue_final_message =
      body["continue_final_message"].maybe<bool>().value_or(false);
  return conversation;
}

}  // namespace plait::api::openai
