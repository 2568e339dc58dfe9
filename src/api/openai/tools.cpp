#include "api/openai/tools.h"

#include "api/tool_reading.h"
#include "base/error.h"

namespace plait::api::openai {
namespace {

Field function_of(const Field& tool) {
  if (!tool) tool.reject_as_not("an object");
  if (const Field type = tool["type"]; type && type.as<std::string>() != "function") {
    type.reject_as_not(R"("function", the only kind of tool that is supported)");
  }
  return tool["function"];
}

ToolChoice read_allowed_tools(const Field& allowed, const std::vector<ToolDefinition>& tools) {
  const auto mode = allowed["mode"].as<std::string>();
  if (mode != "auto" && mode != "required")
    allowed["mode"].reject_as_not(R"("auto" or "required")");
  const Field list = allowed["tools"];
  if (!list) list.reject_as_not("an array");
  std::vector<std::string> names(list.size());
  for (size_t index = 0; index < names.size(); ++index) {
    names[index] = read_tool_name(function_of(list[index])["name"], tools);
  }
  return {read_tool_mode(allowed["mode"]), std::move(names)};
}

ToolChoice read_choice(const Field& choice, const std::vector<ToolDefinition>& tools) {
  if (!choice) return {};
  if (!choice.is_object()) return {read_tool_mode(choice)};
  if (choice["type"].maybe<std::string>() == "allowed_tools") {
    return read_allowed_tools(choice["allowed_tools"], tools);
  }
  return {.mode = ToolChoice::Mode::required,
          .allowed = std::vector{read_tool_name(function_of(choice)["name"], tools)},
          .parallel = false};
}

}  // namespace

std::vector<ToolDefinition> read_tools(const Field& list) {
  std::vector<ToolDefinition> tools;
  for (size_t index = 0; index < list.size(); ++index) {
    add_tool(function_of(list[index]), "parameters", tools);
  }
  return tools;
}

ToolChoice read_tool_choice(Body& body, const std::vector<ToolDefinition>& tools) {
  ToolChoice choice = read_choice(body["tool_choice"], tools);
  choice.parallel = body["parallel_tool_calls"].maybe<bool>().value_or(true) && choice.parallel;
  if (choice.mode == ToolChoice::Mode::required && tools.empty()) {
    reject("tool_choice", "tool_choice requires a call, but there are no tools to call.");
  }
  return choice;
}

}  // namespace plait::api::openai
