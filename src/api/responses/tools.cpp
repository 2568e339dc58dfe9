#include "api/responses/tools.h"

#include <optional>
#include <utility>

#include "api/custom_tool.h"
#include "api/tool_reading.h"
#include "chat/tools.h"

namespace plait::api::responses {
namespace {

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
  const Field format = tool["format"];
  const bool has_grammar = format["type"].maybe<std::string>() == "grammar";
  show_as_function(shown_.back(), has_grammar ? format : Field(nullptr, {}));
  if (has_grammar) grammars_.emplace(shown_.size() - 1, format);
}

void ToolReader::move_to(ChatRequest& chat, WireTools& wire_tools) {
  chat.conversation.tools_json = chat::tools_json(shown_);
  for (const auto& [index, grammar] : grammars_) enforce_grammar(shown_[index], grammar);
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

}  // namespace plait::api::responses
