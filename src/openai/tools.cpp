#include "openai/tools.h"

#include <algorithm>

#include "base/error.h"
#include "base/json.h"

namespace plait::openai {
namespace {

constexpr size_t kMaxTools = 1024;

// Whether it lists parameters, and says nothing that could speak of others.
bool lists_all_parameters(const Json& schema, bool may_be_none) {
  const auto properties = schema.find("properties");
  if (properties == schema.end() || !properties->is_object()) return false;
  if (properties->empty() && !may_be_none) return false;
  for (const char* keyword : {"additionalProperties", "patternProperties", "propertyNames",
                              "minProperties", "$ref", "allOf", "anyOf", "oneOf"}) {
    if (schema.contains(keyword)) return false;
  }
  return required_properties(schema).has_value();
}

std::string read_parameters(const Field& field) {
  if (!field) return R"({"type":"object","properties":{},"additionalProperties":false})";
  if (!field.is_object()) field.reject_as_not("a JSON schema");
  const Field type = field["type"];
  if (type && (!type.is_string() || type.as<std::string>() != "object")) {
    type.reject_as_not(R"("object")");
  }
  return field.json();
}

// A schema allows keys that it does not list, but a function takes none. An empty list may also be
// a placeholder, so a model that chooses to call such a function is trusted with its arguments.
void close_parameters(Tool& tool, bool is_required) {
  Json schema = parse_json(tool.schema, tool.path);
  schema["type"] = "object";
  if (lists_all_parameters(schema, is_required)) schema["additionalProperties"] = false;
  tool.schema = dump_json(schema);
}

Field function_of(const Field& tool) {
  if (!tool) tool.reject_as_not("an object");
  if (const Field type = tool["type"]; type && type.as<std::string>() != "function") {
    type.reject_as_not(R"("function", the only kind of tool that is supported)");
  }
  return tool["function"];
}

Tool read_tool(const Field& function) {
  Tool tool{.name = function["name"].as<std::string>(),
            .schema = read_parameters(function["parameters"]),
            .path = function["parameters"].path(),
            .is_strict = function["strict"].maybe<bool>().value_or(false)};
  if (tool.name.empty() || tool.name.size() > kMaxToolNameLength ||
      !std::ranges::all_of(tool.name, is_tool_name_character)) {
    function["name"].reject_as_not(
        fmt::format("1 to {} ASCII letters, digits or signs of _-.:/", kMaxToolNameLength));
  }
  function["description"].maybe<std::string>();
  return tool;
}

ToolUse read_tools(const Field& field) {
  if (field.size() > kMaxTools) {
    reject("tools", "tools has {} entries, and the limit is {}.", field.size(), kMaxTools);
  }
  ToolUse use;
  for (size_t index = 0; index < field.size(); ++index) {
    const Field function = function_of(field[index]);
    Tool tool = read_tool(function);
    if (use.find(tool.name)) function["name"].reject_as_not("a name that no other tool has");
    use.tools.push_back(std::move(tool));
  }
  return use;
}

void restrict_tools(ToolUse& use, const std::vector<Field>& chosen) {
  std::set<std::string> names;
  for (const Field& tool : chosen) {
    const Field name = function_of(tool)["name"];
    if (!use.find(name.as<std::string>())) name.reject_as_not("the name of one of the tools");
    names.insert(name.as<std::string>());
  }
  std::erase_if(use.tools, [&](const Tool& tool) { return !names.contains(tool.name); });
  use.is_restricted = true;
}

void follow_allowed_tools(const Field& allowed, ToolUse& use) {
  const auto mode = allowed["mode"].as<std::string>();
  if (mode != "auto" && mode != "required")
    allowed["mode"].reject_as_not(R"("auto" or "required")");
  use.is_required = mode == "required";
  const Field list = allowed["tools"];
  if (!list) list.reject_as_not("an array");
  std::vector<Field> chosen;
  for (size_t index = 0; index < list.size(); ++index) chosen.push_back(list[index]);
  restrict_tools(use, chosen);
}

void follow_tool_choice(const Field& choice, ToolUse& use) {
  if (choice.is_object()) {
    if (choice["type"].maybe<std::string>() == "allowed_tools") {
      return follow_allowed_tools(choice["allowed_tools"], use);
    }
    restrict_tools(use, {choice});
    use.is_required = true;
    use.is_parallel = false;
    return;
  }
  const std::string mode = choice.is_string() ? choice.as<std::string>() : "";
  if (mode != "none" && mode != "auto" && mode != "required") {
    choice.reject_as_not(R"("none", "auto", "required" or an object)");
  }
  if (mode == "none") use.tools.clear();
  use.is_required = mode == "required";
}

}  // namespace

const Tool* ToolUse::find(std::string_view name) const {
  const auto found = std::ranges::find(tools, name, &Tool::name);
  return found == tools.end() ? nullptr : &*found;
}

// OpenAI allows only _ and -, but other servers' clients also qualify names with the rest.
bool is_tool_name_character(char character) {
  return (character >= 'a' && character <= 'z') || (character >= 'A' && character <= 'Z') ||
         (character >= '0' && character <= '9') ||
         std::string_view("_-.:/").find(character) != std::string_view::npos;
}

// Objects are searched key by key, so a set keeps the time linear.
std::optional<std::set<std::string_view>> required_properties(const Json& schema) {
  std::set<std::string_view> required;
  if (const auto keys = schema.find("required"); keys != schema.end()) {
    for (const Json& key : *keys) {
      if (!key.is_string()) return std::nullopt;
      required.insert(key.get_ref<const std::string&>());
    }
  }
  size_t listed = 0;
  for (const auto& entry : schema["properties"].get_ref<const Json::object_t&>()) {
    listed += required.count(entry.first);
  }
  if (listed < required.size()) return std::nullopt;
  return required;
}

ToolUse read_tool_use(Body& body) {
  ToolUse use = read_tools(body["tools"]);
  use.is_parallel = body["parallel_tool_calls"].maybe<bool>().value_or(true);
  if (const Field choice = body["tool_choice"]) follow_tool_choice(choice, use);
  if (use.is_required && use.tools.empty()) {
    reject("tool_choice", "tool_choice requires a call, but there are no tools to call.");
  }
  for (Tool& tool : use.tools) close_parameters(tool, use.is_required);
  return use;
}

}  // namespace plait::openai
