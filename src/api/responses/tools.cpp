#include "api/responses/tools.h"

#include <optional>
#include <utility>

#include "api/responses/lark.h"
#include "api/tool_reading.h"
#include "base/error.h"
#include "base/json.h"
#include "base/json_writer.h"
#include "chat/tools.h"

namespace plait::api::responses {
namespace {

std::string input_schema(std::string_view pattern) {
  return json_object([&](JsonWriter& json) {
    json.member("type", "object");
    json.key("properties").object([&] {
      json.key("input").object([&] {
        json.member("type", "string");
        if (!pattern.empty()) json.member("pattern", pattern);
      });
    });
    json.key("required").array([&] { json.value("input"); });
  });
}

std::string pattern_of(const Field& format) {
  const auto syntax = format["syntax"].as<std::string>();
  if (syntax != "lark" && syntax != "regex") format["syntax"].reject_as_not(R"("lark" or "regex")");
  const Field definition = format["definition"];
  const auto source = definition.as<std::string>();
  try {
    return fmt::format("^(?:{})$", syntax == "lark" ? lark_to_regex(source) : source);
  } catch (const Error& error) {
    reject(definition.path(), "{}: {}", definition.path(), error.what());
  }
}

std::string type_of_tool(const Field& tool) { return tool["type"].as<std::string>(); }

}  // namespace

void ToolReader::add(const Field& list, const std::string& namespace_name) {
  const std::string prefix = namespace_name.empty() ? "" : namespace_name + '.';
  for (size_t index = 0; index < list.size(); ++index) {
    const Field tool = list[index];
    const std::string type = type_of_tool(tool);
    if (type == "namespace" && prefix.empty()) add(tool["tools"], tool["name"].as<std::string>());
    if (type != "function" && type != "custom") continue;
    add_tool(tool, "parameters", shown_, prefix);
    if (type == "custom") add_custom(tool);
    wire_tools_[shown_.back().name] = {tool["name"].as<std::string>(), namespace_name,
                                       type == "custom"};
  }
}

void ToolReader::add_custom(const Field& tool) {
  ToolDefinition& function = shown_.back();
  function.parameters_json = input_schema({});
  const Field format = tool["format"];
  if (format["type"].maybe<std::string>() != "grammar") return;
  patterns_[shown_.size() - 1] = pattern_of(format);
  function.strict = true;
  function.field = format["definition"].path();
  function.description +=
      fmt::format("{}The input follows this {}:\n{}", function.description.empty() ? "" : "\n\n",
                  format["syntax"].as<std::string>() == "lark" ? "Lark grammar" : "regex",
                  format["definition"].as<std::string>());
}

void ToolReader::move_to(ChatRequest& chat, WireTools& wire_tools) {
  chat.conversation.tools_json = chat::tools_json(shown_);
  for (const auto& [index, pattern] : patterns_)
    shown_[index].parameters_json = input_schema(pattern);
  chat.tools = std::move(shown_);
  wire_tools = std::move(wire_tools_);
}

std::string ToolReader::read_chosen_name(const Field& tool) const {
  std::string name = model_name_of(tool);
  if (wire_tools_.contains(name)) return name;
  for (const auto& [model_name, wire_tool] : wire_tools_) {
    if (wire_tool.name == name) return model_name;
  }
  tool["name"].reject_as_not("the name of one of the tools");
}

ToolChoice ToolReader::read_choice(const Field& choice) const {
  if (!choice) return {};
  if (!choice.is_object()) return {read_tool_mode(choice)};
  const std::string type = type_of_tool(choice);
  if (type == "function" || type == "custom") {
    return {ToolChoice::Mode::required, std::vector{read_chosen_name(choice)}, /*parallel=*/false};
  }
  if (type != "allowed_tools") {
    choice["type"].reject_as_not(
        R"("function", "custom" or "allowed_tools", since plait runs no built-in tool)");
  }
  const Field list = choice["tools"];
  if (list.size() > chat::kMaxTools) list.reject_as_not("no longer than the list of tools");
  std::vector<std::string> names;
  for (size_t index = 0; index < list.size(); ++index) {
    const std::string kind = type_of_tool(list[index]);
    if (kind == "function" || kind == "custom") names.push_back(read_chosen_name(list[index]));
  }
  return {read_tool_mode(choice["mode"]), std::move(names)};
}

std::string model_name_of(const Field& call) {
  const std::string name = call["name"].as<std::string>();
  const std::string space = call["namespace"].maybe<std::string>().value_or("");
  return space.empty() ? name : space + '.' + name;
}

std::string custom_arguments(std::string_view input) {
  return json_object([&](JsonWriter& json) { json.member("input", input); });
}

std::string custom_input(const std::string& arguments) {
  // The endings close arguments that were cut after, or inside, the string.
  for (const char* ending : {"", "}", "\"}"}) {
    try {
      const Json object = parse_json(arguments + ending, "The arguments");
      if (!object.is_object() || object.size() != 1 || !object.front().is_string()) break;
      return object.front().get<std::string>();
    } catch (const Error&) {
      continue;
    }
  }
  return arguments;
}

}  // namespace plait::api::responses
