#include "text/chat_inputs.h"

#include <algorithm>

#include "base/error.h"
#include "base/json.h"
#include "text/folder_files.h"
#include "text/jinja/strings.h"

namespace plait::text {
namespace {

namespace fs = std::filesystem;
using jinja::Entries;
using jinja::Items;
using jinja::Kind;
using jinja::Value;

Value users_text(const std::string& text) { return MarkedText(text, Author::user); }

// Templates build turn markers around the role, as in '<|' + role + '|>', so a role that is one
// word counts as the template's own. The API takes only the five standard roles.
Value role_value(const std::string& role) {
  const bool is_word = std::ranges::all_of(role, [](char letter) {
    return (letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z') || letter == '_';
  });
  return is_word ? Value(role) : users_text(role);
}

Value to_value(const Json& json) {
  if (json.is_string()) return users_text(json.get_ref<const std::string&>());
  if (json.is_boolean()) return json.get<bool>();
  if (json.is_number()) {
    const bool is_huge = json.is_number_unsigned() && json.get<std::uint64_t>() > INT64_MAX;
    if (json.is_number_float() || is_huge) return json.get<double>();
    return json.get<std::int64_t>();
  }
  if (json.is_array()) {
    Items items;
    for (const Json& item : json) items.push_back(to_value(item));
    return Value(std::move(items));
  }
  if (json.is_null()) return Value::none();
  Entries entries;
  for (const auto& [key, item] : json.get_ref<const Json::object_t&>()) {
    entries.emplace_back(users_text(key), to_value(item));
  }
  return Value(std::move(entries));
}

Value parse_field(const std::string& field, std::string_view text, Kind wanted) {
  Value value;
  try {
    value = to_value(parse_json(text, "it"));
  } catch (const Error& error) {
    reject(field, "Cannot read {}: {}", field, error.what());
  }
  if (!value.is(wanted)) {
    reject(field, "{} must be a JSON {}.", field, wanted == Kind::list ? "array" : "object");
  }
  return value;
}

Value arguments_value(const std::string& text) {
  if (jinja::strip(text).empty()) return Value(Entries());
  Json parsed;
  try {
    parsed = parse_json(text, "arguments");
  } catch (const Error&) {
    // A call that the model got wrong, or that was cut short, is still part of the history.
    return users_text(text);
  }
  return to_value(parsed);
}

Value call_value(const ToolCall& call, MessageStyle style) {
  const Value arguments = style.arguments_as_text ? users_text(call.arguments_json)
                                                  : arguments_value(call.arguments_json);
  Entries fields;
  if (!call.id.empty()) fields.emplace_back("id", users_text(call.id));
  fields.emplace_back("type", "function");
  fields.emplace_back("function",
                      Value(Entries{{"name", users_text(call.name)}, {"arguments", arguments}}));
  return Value(std::move(fields));
}

Value message_value(const MarkedMessage& message, MessageStyle style) {
  Entries fields;
  const auto add = [&](const char* key, const std::optional<MarkedText>& text) {
    if (text) fields.emplace_back(key, *text);
  };
  add("thinking", message.reasoning_content);  // transformers gives it both names.
  fields.emplace_back("role", role_value(message.role));
  add("content", message.content);
  if (!message.content && style.empty_for_no_content) fields.emplace_back("content", "");
  if (message.name) fields.emplace_back("name", users_text(*message.name));
  if (message.tool_call_id) fields.emplace_back("tool_call_id", users_text(*message.tool_call_id));
  add("reasoning_content", message.reasoning_content);
  if (!message.tool_calls.empty()) {
    Items calls;
    for (const ToolCall& call : message.tool_calls) calls.push_back(call_value(call, style));
    fields.emplace_back("tool_calls", Value(std::move(calls)));
  }
  return Value(std::move(fields));
}

std::optional<std::string> read_if_present(const fs::path& path) {
  return is_present(path) ? std::optional(read_model_text(path)) : std::nullopt;
}

// "chat_template" holds one template, or several that have names.
TemplateSources sources_in_config(const fs::path& path) {
  TemplateSources sources;
  if (!is_present(path)) return sources;
  const Json config = read_model_json(path);
  const auto field = config.find("chat_template");
  if (field == config.end() || field->is_null()) return sources;
  const auto add = [&](const Json& name, const Json& source) {
    if (!source.is_string()) fail("In {}, a chat template is not a string.", path.string());
    if (name == "default") sources.standard = source.get<std::string>();
    if (name == "tool_use") sources.tool_use = source.get<std::string>();
  };
  if (field->is_array()) {
    for (const Json& entry : *field) {
      if (!entry.contains("name") || !entry.contains("template")) {
        fail("In {}, an entry of chat_template lacks its name or its template.", path.string());
      }
      add(entry["name"], entry["template"]);
    }
  } else if (field->is_object()) {
    for (const auto& [name, source] : field->get_ref<const Json::object_t&>()) add(name, source);
  } else {
    add("default", *field);
  }
  return sources;
}

}  // namespace

TemplateSources read_template_sources(const fs::path& model_folder) {
  TemplateSources sources{
      read_if_present(model_folder / "chat_template.jinja"),
      read_if_present(model_folder / "additional_chat_templates" / "tool_use.jinja")};
  for (const char* config : {"chat_template.json", "tokenizer_config.json"}) {
    if (!sources.standard && !sources.tool_use) sources = sources_in_config(model_folder / config);
  }
  return sources;
}

Value message_values(std::span<const MarkedMessage> messages, MessageStyle style) {
  Items values;
  for (const MarkedMessage& message : messages) values.push_back(message_value(message, style));
  return Value(std::move(values));
}

Entries request_variables(const MarkedConversation& conversation) {
  const std::string keywords_field = "chat_template_kwargs";
  Entries variables;
  if (!conversation.template_kwargs_json.empty()) {
    variables =
        parse_field(keywords_field, conversation.template_kwargs_json, Kind::dict).entries();
  }
  for (const char* name : {"messages", "tools", "add_generation_prompt"}) {
    if (find_entry(variables, name) == nullptr) continue;
    reject(keywords_field, "{} cannot set '{}'. Give it in the request itself.", keywords_field,
           name);
  }

  Value tools = Value::none();
  if (!conversation.tools_json.empty()) {
    tools = parse_field("tools", conversation.tools_json, Kind::list);
    for (const Value& tool : tools.items()) {
      if (!tool.is(Kind::dict)) reject("tools", "Each of the tools must be a JSON object.");
    }
  }
  variables.emplace_back("tools", tools);
  variables.emplace_back("add_generation_prompt", conversation.add_generation_prompt);
  if (find_entry(variables, "documents") == nullptr) {
    variables.emplace_back("documents", Value::none());
  }
  return variables;
}

}  // namespace plait::text
