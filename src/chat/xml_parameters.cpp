#include "chat/xml_parameters.h"

#include <algorithm>
#include <initializer_list>

#include "base/error.h"
#include "base/json.h"
#include "base/json_writer.h"
#include "base/strings.h"
#include "chat/constraint_parts.h"

namespace plait::chat {
namespace {

constexpr std::string_view kParameterEnd = "</parameter>";
constexpr std::string_view kDefinitions = "#/$defs/";

// Each tag's schema carries a copy of the definitions, so this bounds what a request can become.
constexpr size_t kMaxCopiedBytes = 1 << 18;

const Json& member_of(const Json& object, const char* key) {
  static const Json kAbsent;
  return object.is_object() && object.contains(key) ? object[key] : kAbsent;
}

// Whether a schema has only these keywords, apart from annotations.
bool says_only(const Json& schema, std::initializer_list<std::string_view> keywords) {
  constexpr std::string_view kAnnotations[] = {"title", "description", "default", "examples",
                                               "$schema"};
  if (!schema.is_object()) return false;
  return std::ranges::all_of(schema.get_ref<const Json::object_t&>(), [&](const auto& entry) {
    return std::ranges::count(keywords, entry.first) +
               std::ranges::count(kAnnotations, entry.first) >
           0;
  });
}

// Pydantic puts each enum behind a reference. Returns an empty name for any other schema.
std::string_view definition_name(const Json& schema) {
  const Json& reference = member_of(schema, "$ref");
  if (!reference.is_string() || !says_only(schema, {"$ref"})) return {};
  const std::string_view path = reference.get_ref<const std::string&>();
  return path.starts_with(kDefinitions) ? path.substr(kDefinitions.size()) : std::string_view();
}

const Json& dereferenced(const Json& schema, const Json& root) {
  const std::string name(definition_name(schema));
  if (name.empty()) return schema;
  const Json& target = member_of(member_of(root, "$defs"), name.c_str());
  return target.is_null() ? schema : target;
}

bool is_any_string(const Json& schema) {
  return member_of(schema, "type") == "string" && says_only(schema, {"type"});
}

bool is_any_string_or_null(const Json& schema) {
  const Json& type = member_of(schema, "type");
  if (says_only(schema, {"type"})) {
    return type == Json::array({"string", "null"}) || type == Json::array({"null", "string"});
  }
  const Json& choices = member_of(schema, "anyOf");
  return says_only(schema, {"anyOf"}) && choices.is_array() && choices.size() == 2 &&
         is_any_string(choices[0]) && member_of(choices[1], "type") == "null";
}

bool is_string_enum(const Json& schema) {
  const Json& type = member_of(schema, "type");
  const Json& values = member_of(schema, "enum");
  return says_only(schema, {"type", "enum"}) && (type.is_null() || type == "string") &&
         values.is_array() && !values.empty() &&
         std::all_of(values.begin(), values.end(), [](const Json& value) {
           return value.is_string() &&
                  value.get_ref<const std::string&>().find(kParameterEnd) == std::string::npos;
         });
}

ValueEncoding encoding_of(const Json& schema) {
  if (is_any_string(schema) || is_string_enum(schema)) return ValueEncoding::text;
  if (is_any_string_or_null(schema)) return ValueEncoding::text_or_null;
  return member_of(schema, "type") == "string" ? ValueEncoding::quoted : ValueEncoding::json;
}

Constraint value_of(const Json& property, const Json& root) {
  const Json& target = dereferenced(property, root);
  if (is_any_string(target) || is_any_string_or_null(target))
    return parts::text_without(kParameterEnd);
  if (is_string_enum(target)) {
    parts::List values;
    for (const Json& value : target["enum"])
      values.push_back(parts::literal(value.get<std::string>()));
    return parts::one_of(std::move(values));
  }
  Json schema = property;
  if (schema.is_object() && root.contains("$defs")) schema["$defs"] = root["$defs"];
  return parts::json(dump_json(schema));
}

bool refers_only_to_definitions(std::string_view compact_schema) {
  constexpr std::string_view kKey = R"("$ref":")";
  for (size_t at = compact_schema.find(kKey); at != std::string_view::npos;
       at = compact_schema.find(kKey, at + 1)) {
    if (!compact_schema.substr(at + kKey.size()).starts_with(kDefinitions)) return false;
  }
  return true;
}

// Whether an object is valid as soon as each of its listed properties is, on its own.
bool is_flat(const Json& schema) {
  const Json& properties = member_of(schema, "properties");
  const Json& required = member_of(schema, "required");
  if (!says_only(schema, {"type", "properties", "required", "additionalProperties", "$defs"}) ||
      !properties.is_object() || !(required.is_null() || required.is_array()) ||
      properties.size() * dump_json(member_of(schema, "$defs")).size() > kMaxCopiedBytes) {
    return false;
  }
  const auto has_tag = [](const auto& entry) {
    return entry.second.is_object() && !entry.second.contains("$defs") &&
           entry.first.size() <= kMaxToolNameLength && entry.first.find('>') == std::string::npos;
  };
  return required_properties(schema).has_value() &&
         std::ranges::all_of(properties.get_ref<const Json::object_t&>(), has_tag) &&
         refers_only_to_definitions(dump_json(schema));
}

}  // namespace

std::map<std::string, ValueEncoding, std::less<>> parameter_encodings(std::string_view schema) {
  std::map<std::string, ValueEncoding, std::less<>> encodings;
  const Json root = parse_json(schema, "parameters");
  const Json& properties = member_of(root, "properties");
  if (!properties.is_object()) return encodings;
  // Each definition is read once, however many properties refer to it.
  std::map<std::string_view, ValueEncoding> defined;
  if (const Json& definitions = member_of(root, "$defs"); definitions.is_object()) {
    for (const auto& [name, definition] : definitions.get_ref<const Json::object_t&>()) {
      if (!name.empty()) defined[name] = encoding_of(definition);
    }
  }
  for (const auto& [key, property] : properties.get_ref<const Json::object_t&>()) {
    const auto found = defined.find(definition_name(property));
    encodings[key] = found == defined.end() ? encoding_of(property) : found->second;
  }
  return encodings;
}

std::string parameter_json(std::string_view value, ValueEncoding encoding) {
  // The templates print past values as Python does.
  const std::string_view word = trim(value);
  if (encoding == ValueEncoding::json || encoding == ValueEncoding::text_or_null) {
    if (word == "None" || word == "null") return "null";
  }
  if (encoding == ValueEncoding::json && word == "True") return "true";
  if (encoding == ValueEncoding::json && word == "False") return "false";
  if (encoding == ValueEncoding::json ||
      (encoding == ValueEncoding::quoted && word.starts_with('"'))) {
    if (Json::accept(word)) return std::string(word);
  }
  return json_string(value);
}

Constraint xml_parameters(const std::string& schema) {
  const Constraint end = parts::literal(fmt::format("\n{}\n", kParameterEnd));
  const Json root = parse_json(schema, "parameters");
  if (says_only(root, {"type"})) {
    return parts::zero_or_more({parts::pattern(R"(<parameter=[A-Za-z0-9_-]{1,64}>\n)"),
                                parts::text_without(kParameterEnd), end});
  }
  if (!is_flat(root)) return parts::sequence({parts::json(schema), parts::literal("\n")});

  const std::set<std::string_view> required = *required_properties(root);
  parts::List tags;
  for (const auto& [key, property] : root["properties"].get_ref<const Json::object_t&>()) {
    parts::List tag = {parts::literal(fmt::format("<parameter={}>\n", key)),
                       value_of(property, root), end};
    const bool is_required = required.contains(key);
    tags.push_back(is_required ? parts::sequence(std::move(tag))
                               : parts::zero_or_one(std::move(tag)));
  }
  return parts::sequence(std::move(tags));
}

}  // namespace plait::chat
