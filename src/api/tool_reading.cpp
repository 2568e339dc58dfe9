#include "api/tool_reading.h"

#include <algorithm>

#include "base/error.h"
#include "chat/tools.h"

namespace plait::api {
namespace {

std::string read_parameters(const Field& field) {
  if (field && !field.is_object()) field.reject_as_not("a JSON schema");
  const Field type = field["type"];
  if (type && (!type.is_string() || type.as<std::string>() != "object")) {
    type.reject_as_not(R"("object")");
  }
  return field.json();
}

bool has_tool(const std::vector<ToolDefinition>& tools, const std::string& name) {
  return std::ranges::find(tools, name, &ToolDefinition::name) != tools.end();
}

}  // namespace

void add_tool(const Field& function, std::string_view schema_key,
              std::vector<ToolDefinition>& tools, std::string_view prefix) {
  if (tools.size() == chat::kMaxTools) {
    reject("tools", "tools has more entries than the limit, which is {}.", chat::kMaxTools);
  }
  const Field name = function["name"];
  ToolDefinition tool{.name = std::string(prefix) + name.as<std::string>(),
                      .description = function["description"].maybe<std::string>().value_or(""),
                      .parameters_json = read_parameters(function[schema_key]),
                      .strict = function["strict"].maybe<bool>().value_or(false),
                      .field = function[schema_key].path()};
  if (!chat::is_tool_name(tool.name)) {
    name.reject_as_not(
        fmt::format("1 to {} ASCII letters, digits or signs of _-.:/", chat::kMaxToolNameLength));
  }
  if (has_tool(tools, tool.name)) name.reject_as_not("a name that no other tool has");
  tools.push_back(std::move(tool));
}

std::string read_tool_name(const Field& name, const std::vector<ToolDefinition>& tools) {
  auto text = name.as<std::string>();
  if (!has_tool(tools, text)) name.reject_as_not("the name of one of the tools");
  return text;
}

ToolChoice::Mode read_tool_mode(const Field& mode) {
  const std::string name = mode.is_string() ? mode.as<std::string>() : "";
  if (name == "none") return ToolChoice::Mode::none;
  if (name == "required") return ToolChoice::Mode::required;
  if (name != "auto") mode.reject_as_not(R"("none", "auto", "required" or an object)");
  return ToolChoice::Mode::automatic;
}

}  // namespace plait::api
