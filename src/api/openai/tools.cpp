#include "api/openai/tools.h"

#include "api/custom_tool.h"
#include "api/tool_reading.h"
#include "base/error.h"
#include "base/json_writer.h"
#include "chat/tools.h"

namespace plait::api::openai {
namespace {

// Gives the part that has the name.
Field function_of(const Field& tool) {
  if (!tool) tool.reject_as_not("an object");
  const std::string type = tool["type"].maybe<std::string>().value_or("function");
  if (type != "function" && type != "custom") {
    tool["type"].reject_as_not(R"("function" or "custom")");
  }
  return tool[type];
}

Field grammar_of(const Field& custom_tool) { return custom_tool["custom"]["format"]["grammar"]; }

void add_shown_tool(const Field& tool, std::vector<ToolDefinition>& tools) {
  add_tool(function_of(tool), "parameters", tools);
  if (is_custom(tool)) show_as_function(tools.back(), grammar_of(tool));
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

bool is_custom(const Field& tool) { return tool["type"].maybe<std::string>() == "custom"; }

std::vector<ToolDefinition> read_tools(const Field& list) {
  std::vector<ToolDefinition> tools;
  for (size_t index = 0; index < list.size(); ++index) {
    add_shown_tool(list[index], tools);
    if (is_custom(list[index])) enforce_grammar(tools.back(), grammar_of(list[index]));
  }
  return tools;
}

std::string read_tools_json(const Field& list) {
  std::string text;
  if (list.size() == 0) return text;
  JsonWriter json(text);
  json.array([&] {
    for (size_t index = 0; index < list.size(); ++index) {
      if (!is_custom(list[index])) {
        write_tool(json, list[index]);
        continue;
      }
      std::vector<ToolDefinition> alone;
      add_shown_tool(list[index], alone);
      chat::write_tool(json, alone[0]);
    }
  });
  return text;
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
