#include "chat/tools.h"

#include <algorithm>

#include "base/error.h"
#include "base/json.h"
#include "base/json_writer.h"

namespace plait::chat {
namespace {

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

Json parameters_of(const ToolDefinition& tool, const std::string& path) {
  if (tool.parameters_json.empty()) {
    return {{"type", "object"}, {"properties", Json::object()}, {"additionalProperties", false}};
  }
  Json schema;
  try {
    schema = parse_json(tool.parameters_json, path);
  } catch (const Error& error) {
    throw RequestError(path, error.what());
  }
  if (!schema.is_object()) reject(path, "{} must be a JSON schema.", path);
  return schema;
}

// A schema allows keys that it does not list, but a function takes none. An empty list may also be
// a placeholder, so a model that chooses to call such a function is trusted with its arguments.
std::string close_parameters(Json schema, bool is_required) {
  schema["type"] = "object";
  if (lists_all_parameters(schema, is_required)) schema["additionalProperties"] = false;
  return dump_json(schema);
}

void check_tool_names(const ChatRequest& request) {
  if (request.tools.size() > kMaxTools) {
    reject("tools", "tools has {} entries, and the limit is {}.", request.tools.size(), kMaxTools);
  }
  std::set<std::string_view> names;
  for (const ToolDefinition& tool : request.tools) {
    if (!is_tool_name(tool.name) || !names.insert(tool.name).second) {
      reject(
          "tools",
          "tools[{}] needs a name of its own, of 1 to {} ASCII letters, digits or signs of _-.:/",
          &tool - request.tools.data(), kMaxToolNameLength);
    }
  }
  if (!request.tool_choice.allowed) return;
  for (const std::string& name : *request.tool_choice.allowed) {
    if (names.contains(name)) continue;
    reject("tool_choice", "tool_choice names {}, which is none of the tools.",
           json_string(name.substr(0, kMaxToolNameLength)));
  }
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

bool is_tool_name(std::string_view name) {
  return !name.empty() && name.size() <= kMaxToolNameLength &&
         std::ranges::all_of(name, is_tool_name_character);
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

ToolUse tool_use_of(const ChatRequest& request) {
  check_tool_names(request);
  const ToolChoice& choice = request.tool_choice;
  ToolUse use{.is_required = choice.mode == ToolChoice::Mode::required,
              .is_parallel = choice.parallel,
              .is_restricted = choice.allowed.has_value()};
  const bool allows_none =
      choice.mode == ToolChoice::Mode::none || (choice.allowed && choice.allowed->empty());
  use.forbids_calls = allows_none && !request.tools.empty();
  if (choice.mode == ToolChoice::Mode::none) return use;
  std::set<std::string_view> allowed;
  if (choice.allowed) allowed.insert(choice.allowed->begin(), choice.allowed->end());
  for (size_t index = 0; index < request.tools.size(); ++index) {
    const ToolDefinition& tool = request.tools[index];
    if (choice.allowed && !allowed.contains(tool.name)) continue;
    const std::string path =
        tool.field.empty() ? fmt::format("tools[{}].parameters", index) : tool.field;
    use.tools.push_back({.name = tool.name,
                         .schema = close_parameters(parameters_of(tool, path), use.is_required),
                         .path = path,
                         .is_strict = tool.strict});
  }
  if (use.is_required && use.tools.empty()) {
    reject("tool_choice", "tool_choice requires a call, but there are no tools to call.");
  }
  return use;
}

void write_tool(JsonWriter& json, const ToolDefinition& tool) {
  json.object([&] {
    json.member("type", "function");
    json.key("function").object([&] {
      json.member("name", tool.name);
      if (!tool.description.empty()) json.member("description", tool.description);
      if (!tool.parameters_json.empty()) json.key("parameters").raw(tool.parameters_json);
    });
  });
}

std::string tools_json(const std::vector<ToolDefinition>& tools) {
  std::string list;
  if (tools.empty()) return list;
  JsonWriter json(list);
  json.array([&] {
    for (const ToolDefinition& tool : tools) write_tool(json, tool);
  });
  return list;
}

size_t constraint_bytes(const Constraint& constraint) {
  size_t bytes = sizeof(constraint) + constraint.source.size();
  for (const Constraint& part : constraint.parts) bytes += constraint_bytes(part);
  return bytes;
}

}  // namespace plait::chat
