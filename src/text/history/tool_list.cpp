#include "text/history/tool_list.h"

#include <algorithm>
#include <utility>

#include "base/json.h"

namespace plait::text::history {
namespace {

constexpr std::string_view kHermesExample = R"(<tool_call>
{"name": "the name", "arguments": {"a parameter": "its value"}}
</tool_call>
Its result will come to you inside <tool_response> tags. )";

void describe_in_system_message(MarkedConversation& conversation, const Traits& traits) {
  std::string list;
  for (const Json& tool : parse_tools(std::exchange(conversation.tools_json, {}))) {
    list += dump_json(tool.value("function", tool)) + '\n';
  }
  if (list.empty()) return;
  MarkedText text("You can call these functions:\n<tools>\n");
  text.append(list, Author::user).append("</tools>\n\n");
  if (!traits.prints_calls || !traits.example_call.empty()) {
    text.append("To call one, write its name and its arguments like this:\n");
    text.append(traits.prints_calls ? traits.example_call + '\n' : std::string(kHermesExample));
  }
  text.append("If no function is needed, answer as usual.");
  std::vector<MarkedMessage>& messages = conversation.messages;
  if (messages[0].role != "system" && messages[0].role != "developer") {
    messages.insert(messages.begin(), {.role = "system"});
  }
  add_paragraph(messages[0].content, text);
}

void default_to(Json& object, const char* key, const Json& value) {
  if (object[key].type() != value.type()) object[key] = value;
}

// Adds what the API lets a tool leave out, and templates count on.
Json completed(Json tool) {
  if (!tool.contains("function") || !tool["function"].is_object()) tool = {{"function", tool}};
  default_to(tool, "type", "function");
  Json& function = tool["function"];
  default_to(function, "description", "");
  default_to(function, "parameters", Json::object());
  Json& parameters = function["parameters"];
  default_to(parameters, "type", "object");
  default_to(parameters, "properties", Json::object());
  default_to(parameters, "required", Json::array());
  for (Json& property : parameters["properties"]) {
    if (!property.is_object()) property = Json::object();
    default_to(property, "description", "");
  }
  return tool;
}

// Every template that prints tools prints their descriptions.
Json with_schema_in_description(const Json& tool) {
  Json result = completed(tool);
  const Json& given = tool.contains("function") ? tool["function"] : tool;
  if (!given.contains("parameters")) return result;
  auto& description = result["function"]["description"].get_ref<std::string&>();
  description += description.empty() ? "" : " ";
  description += "The JSON schema of its parameters: " + dump_json(given["parameters"]);
  return result;
}

// The first type that the schema names, or an empty string.
std::string first_type(const Json& schema) {
  if (schema.is_string()) {
    for (const char* type : {"string", "number", "integer", "boolean", "array", "object"}) {
      if (schema == type) return type;
    }
  } else if (schema.is_array()) {
    for (const Json& choice : schema) {
      if (std::string type = first_type(choice); !type.empty()) return type;
    }
  } else if (schema.is_object()) {
    for (const char* key : {"type", "anyOf", "oneOf", "allOf"}) {
      if (schema.contains(key)) return first_type(schema[key]);
    }
    if (schema.contains("$ref") || schema.contains("properties")) return "object";
  }
  return {};
}

// Leaves each parameter only a plain type and its description.
Json flattened(const Json& tool) {
  Json result = with_schema_in_description(tool);
  Json& parameters = result["function"]["parameters"];
  Json properties = std::move(parameters["properties"]);
  for (Json& property : properties) {
    const std::string type = first_type(property);
    property = {{"type", type.empty() ? "string" : type}, {"description", property["description"]}};
    if (type == "array") property["items"] = Json::object();
    if (type == "object") property["additionalProperties"] = Json::object();
  }
  parameters = {
      {"type", "object"}, {"properties", properties}, {"required", parameters["required"]}};
  return result;
}

}  // namespace

void adapt_tool_list(MarkedConversation& conversation, const ParsedTemplate& parsed,
                     const Traits& traits) {
  if (conversation.tools_json.empty()) return;
  if (!traits.prints_tools) return describe_in_system_message(conversation, traits);
  if (traits.tool_sample.empty()) return;

  const auto prints = [&](std::string tools_json, ToolDetail detail, std::string kwargs = {}) {
    const MarkedConversation sample{traits.tool_sample, std::move(tools_json), std::move(kwargs)};
    return parsed.render(sample, {.detail = detail}).is_whole();
  };
  // They may be large, so they are not read again for each tool.
  const std::string& kwargs = conversation.template_kwargs_json;
  if (prints(conversation.tools_json, ToolDetail::parameters, kwargs)) return;

  Json tools = parse_tools(conversation.tools_json);
  for (Json& tool : tools) {
    const auto settles_on = [&](const Json& form, ToolDetail detail) {
      if (!prints('[' + dump_json(form) + ']', detail)) return false;
      tool = Json(form);
      return true;
    };
    if (!settles_on(tool, ToolDetail::parameters) &&
        !settles_on(completed(tool), ToolDetail::parameters) &&
        !settles_on(with_schema_in_description(tool), ToolDetail::outline) &&
        !settles_on(flattened(tool), ToolDetail::outline)) {
      return describe_in_system_message(conversation, traits);
    }
  }
  if (!prints(dump_json(tools), ToolDetail::outline, kwargs)) {
    return describe_in_system_message(conversation, traits);
  }
  conversation.tools_json = dump_json(tools);
}

}  // namespace plait::text::history
