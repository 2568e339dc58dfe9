#include "api/openai/conversation.h"

#include <algorithm>
#include <array>
#include <utility>

#include "api/content.h"
#include "api/custom_tool.h"
#include "api/openai/tools.h"
#include "api/settings.h"

namespace plait::api::openai {
namespace {

// Templates tend to drop a turn whose role they do not know, so a misspelt one must not reach them.
constexpr std::array<std::string_view, 5> kRoles = {"system", "developer", "user", "assistant",
                                                    "tool"};

std::string read_chat_part(const Field& part, const std::string& type) {
  if (type != "text" && type != "refusal") reject_media(part, type);
  return part[type].as<std::string>();
}

ToolCall read_function_call(const Field& function) {
  const Field arguments = function["arguments"];
  // OpenAI's clients send the arguments as a string, and MLC's as an object.
  std::string json = arguments.is_string() ? arguments.as<std::string>() : arguments.json();
  return {.name = function["name"].as<std::string>(),
          .arguments_json = json.empty() ? "{}" : std::move(json)};
}

ToolCall read_tool_call(const Field& field) {
  const Field custom = field["custom"];
  ToolCall call = is_custom(field) ? ToolCall{"", custom["name"].as<std::string>(),
                                              custom_arguments(custom["input"].as<std::string>())}
                                   : read_function_call(field["function"]);
  call.id = field["id"].maybe<std::string>().value_or("");
  return call;
}

}  // namespace

Message read_message(const Field& field, bool needs_content) {
  if (!field) field.reject_as_not("an object");
  Message message{.role = field["role"].as<std::string>()};
  if (message.role == "function") message.role = "tool";  // It answers a function_call.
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
  if (const Field call = field["function_call"]) {
    message.tool_calls.push_back(read_function_call(call));
  }
  if (const Field audio = field["audio"]) reject_media(audio, "audio");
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
