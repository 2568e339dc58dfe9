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

// MLC and older clients give the URL itself as `image_url`.
void read_chat_part(const Field& part, const std::string& type, ImageReader& images, Message& to) {
  if (type == "text" || type == "refusal") return add_text(to, part[type].as<std::string>());
  if (type == "image" || type == "input_image") {  // These are other protocols' names.
    part["type"].reject_as_not(R"("image_url" for an image, with {"url": ...} under that name)");
  }
  if (type != "image_url") reject_media(part, type);
  const Field image = part["image_url"];
  if (image.is_object()) check_detail(image["detail"]);
  images.add(part, image.is_object() ? image["url"] : image, to);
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

void add_listed_images(const Field& list, ImageReader& images, Message& to) {
  for (size_t index = 0; index < list.size(); ++index) images.add(list[index], list[index], to);
}

Message read_message(const Field& field, ImageReader& images, bool needs_content) {
  if (!field) field.reject_as_not("an object");
  Message message{.role = field["role"].as<std::string>()};
  if (message.role == "function") message.role = "tool";  // It answers a function_call.
  if (std::ranges::count(kRoles, message.role) == 0) {
    field["role"].reject_as_not("system, developer, user, assistant or tool");
  }
  add_listed_images(field["images"], images, message);
  if (const Field content = field["content"];
      content || (needs_content && message.role == "user")) {
    read_content(
        content,
        [&](const Field& part, const std::string& type, Message& to) {
          read_chat_part(part, type, images, to);
        },
        message);
    if (!message.content) message.content.emplace();
  } else if (const Field refusal = field["refusal"]) {
    add_text(message, refusal.as<std::string>());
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

Conversation read_conversation(Body& body, ImageReader& images) {
  Conversation conversation;
  const Field messages = body["messages"];
  if (messages.size() == 0) messages.reject_as_not("an array of at least one message");
  for (size_t index = 0; index < messages.size(); ++index) {
    conversation.messages.push_back(read_message(messages[index], images));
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
