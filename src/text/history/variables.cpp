#include "text/history/variables.h"

#include <algorithm>

#include "base/error.h"
#include "base/json.h"
#include "text/jinja/strings.h"

namespace plait::text::history {
namespace {

using jinja::Entries;
using jinja::Items;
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

Json parse_field(const std::string& field, std::string_view text, Json::value_t wanted) {
  Json value;
  try {
    value = parse_json(text, "it");
  } catch (const Error& error) {
    reject(field, "Cannot read {}: {}", field, error.what());
  }
  if (value.type() != wanted)
    reject(field, "{} must be a JSON {}.", field, Json(wanted).type_name());
  return value;
}

// What a JSON value is a part of, which says whether its strings and its keys must be printed.
enum class Place { optional, text, values, tool, parameters, schema, properties };

class VariableMaker {
 public:
  VariableMaker(Style style, ToolDetail detail, const PartsRule& parts, const ImageMarker& marker,
                const TemplateWords& words, Trace& trace)
      : style_(style),
        detail_(detail),
        parts_(parts),
        marker_(marker),
        words_(words),
        trace_(trace) {}

  Value value_of(const Json& json, Place place) {
    if (json.is_string()) {
      return text_of(json.get_ref<const std::string&>(),
                     place == Place::text || place == Place::values);
    }
    if (json.is_boolean()) return json.get<bool>();
    if (json.is_number()) {
      const bool is_huge = json.is_number_unsigned() && json.get<std::uint64_t>() > INT64_MAX;
      if (json.is_number_float() || is_huge) return json.get<double>();
      return json.get<std::int64_t>();
    }
    if (json.is_array()) {
      Items items;
      for (const Json& item : json) items.push_back(value_of(item, place));
      return Value(std::move(items));
    }
    if (json.is_null()) return Value::none();
    Entries entries;
    for (const auto& [key, item] : json.get_ref<const Json::object_t&>()) {
      Value name = text_of(key, place == Place::text || place == Place::properties);
      entries.emplace_back(std::move(name), value_of(item, place_under(place, key)));
    }
    return Value(std::move(entries));
  }

  Value value_of(const MarkedMessage& message) {
    Entries fields;
    const Value reasoning =
        message.reasoning_content ? Value(trace_.reasoning(*message.reasoning_content)) : Value();
    // transformers gives it both names.
    if (message.reasoning_content) fields.emplace_back("thinking", reasoning);
    fields.emplace_back("role", role_value(message.role));
    Value text;  // It is the content, unless that is in several parts.
    const bool is_assistants = message.role == "assistant";
    const bool has_images =
        !marker_.token.empty() && message.content && !images_in(*message.content).empty();
    if (has_images && parts_.for_images) {
      Items parts;
      for (const ContentPart& part : parts_of(*message.content)) {
        parts.push_back(part.is_image ? Value(Entries{{"type", "image"}})
                                      : text_part(trace_.content(part.text, is_assistants)));
      }
      fields.emplace_back("content", Value(std::move(parts)));
    } else if (message.content) {
      text = has_images
                 ? trace_.content(with_images_as(*message.content, marker_.in_text), is_assistants)
                 : trace_.content(*message.content, is_assistants);
      fields.emplace_back("content", content_for(message.role, text));
    } else if (style_.null_beside_calls && !message.tool_calls.empty()) {
      fields.emplace_back("content", Value::none());
    } else if (style_.empty_for_no_content) {
      fields.emplace_back("content", content_for(message.role, ""));
    }
    if (message.name) fields.emplace_back("name", users_text(*message.name));
    if (message.tool_call_id)
      fields.emplace_back("tool_call_id", users_text(*message.tool_call_id));
    if (message.reasoning_content) fields.emplace_back("reasoning_content", reasoning);
    Items calls;
    for (const ToolCall& call : message.tool_calls) {
      // A template may have a notation of its own for a function that it knows, such as "python".
      const bool is_known = words_.quotes(call.name);
      const Value name = text_of(call.name, !is_known);
      if (text.is_text() && calls.empty()) {
        trace_.note_text_beside_call(text.marked(), name.marked());
      }
      calls.push_back(value_of(call, name, is_known ? Place::values : Place::text));
    }
    if (!calls.empty()) fields.emplace_back("tool_calls", Value(std::move(calls)));
    return Value(std::move(fields));
  }

 private:
  static Value text_part(const Value& text) {
    return Value(Entries{{"type", "text"}, {"text", text}});
  }

  // Other roles than these three are probably treated as the user is.
  Value content_for(const std::string& role, const Value& text) const {
    const bool is_probed = role == "system" || role == "assistant";
    if (std::ranges::count(parts_.roles, is_probed ? role : "user") == 0) return text;
    return Value(Items{text_part(text)});
  }

  Value text_of(const std::string& text, bool is_required) {
    return is_required ? Value(trace_.required(text)) : users_text(text);
  }

  Place place_under(Place place, std::string_view key) const {
    if (place == Place::properties) return Place::schema;
    if (place == Place::tool) {
      if (key == "function") return Place::tool;
      if (key == "name" || key == "description") return Place::text;
      const bool is_followed = key == "parameters" && detail_ == ToolDetail::parameters;
      return is_followed ? Place::parameters : Place::optional;
    }
    if (place != Place::parameters && place != Place::schema) return place;
    // The description of the parameters as a whole only repeats that of the function.
    if (key == "description") return place == Place::schema ? Place::text : Place::optional;
    if (key == "properties") return Place::properties;
    const bool is_data = key == "enum" || key == "const" || key == "default" || key == "examples";
    return is_data ? Place::optional : Place::schema;
  }

  Value value_of(const ToolCall& call, const Value& name, Place place) {
    const Json parsed =
        style_.arguments_as_text ? Json(Json::value_t::discarded) : parse_arguments(call);
    const Value arguments =
        parsed.is_discarded() ? text_of(call.arguments_json, true) : value_of(parsed, place);
    Entries fields;
    if (!call.id.empty()) fields.emplace_back("id", users_text(call.id));
    fields.emplace_back("type", "function");
    fields.emplace_back("function", Value(Entries{{"name", name}, {"arguments", arguments}}));
    return Value(std::move(fields));
  }

  Style style_;
  ToolDetail detail_;
  const PartsRule& parts_;
  const ImageMarker& marker_;
  const TemplateWords& words_;
  Trace& trace_;
};

}  // namespace

Json parse_tools(const std::string& tools_json) {
  Json tools = parse_field("tools", tools_json, Json::value_t::array);
  for (const Json& tool : tools) {
    if (!tool.is_object()) reject("tools", "Each of the tools must be a JSON object.");
  }
  return tools;
}

Json parse_arguments(const ToolCall& call) {
  if (jinja::strip(call.arguments_json).empty()) return Json::object();
  try {
    return parse_json(call.arguments_json, "arguments");
  } catch (const Error&) {
    return Json::value_t::discarded;
  }
}

Entries variables_of(const MarkedConversation& conversation, Style style, ToolDetail detail,
                     const PartsRule& parts, const TemplateWords& words, Trace& trace) {
  VariableMaker maker(style, detail, parts, conversation.image_marker, words, trace);
  const std::string field = "chat_template_kwargs";
  Entries variables;
  if (const std::string& keywords = conversation.template_kwargs_json; !keywords.empty()) {
    variables = maker.value_of(parse_field(field, keywords, Json::value_t::object), Place::optional)
                    .entries();
  }
  for (const char* name : {"messages", "tools", "add_generation_prompt"}) {
    if (find_entry(variables, name) == nullptr) continue;
    reject(field, "{} cannot set '{}'. Give it in the request itself.", field, name);
  }

  if (conversation.tools_json.empty()) {
    variables.emplace_back("tools", style.empty_for_no_tools ? Value(Items()) : Value::none());
  } else {
    variables.emplace_back("tools",
                           maker.value_of(parse_tools(conversation.tools_json), Place::tool));
  }
  variables.emplace_back("add_generation_prompt", conversation.add_generation_prompt);
  if (find_entry(variables, "documents") == nullptr) {
    variables.emplace_back("documents", Value::none());
  }
  Items messages;
  for (const MarkedMessage& message : conversation.messages)
    messages.push_back(maker.value_of(message));
  variables.emplace_back("messages", Value(std::move(messages)));
  return variables;
}

}  // namespace plait::text::history
