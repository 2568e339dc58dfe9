#include "api/response_format.h"

#include <algorithm>
#include <array>

#include "base/error.h"

namespace plait::api {

// MLC sends a schema as a string.
Constraint schema_constraint(const Field& field) {
  return {.kind = Constraint::Kind::json_schema,
          .source = field.is_string() ? field.as<std::string>() : field.json(),
          .field = field.path()};
}

Constraint any_object(const Field& field) {
  Constraint object = Constraint::json_object();
  object.field = field.path();
  return object;
}

namespace {

Constraint regex_constraint(const Field& field) {
  return {
      .kind = Constraint::Kind::regex, .source = field.as<std::string>(), .field = field.path()};
}

Constraint grammar_constraint(const Field& field) {
  return {
      .kind = Constraint::Kind::grammar, .source = field.as<std::string>(), .field = field.path()};
}

Constraint choice_constraint(const Field& field) {
  if (field.size() == 0) field.reject_as_not("an array of at least one string");
  Constraint choice{.kind = Constraint::Kind::choice, .field = field.path()};
  for (size_t index = 0; index < field.size(); ++index) {
    choice.parts.push_back({Constraint::Kind::text, field[index].as<std::string>()});
  }
  return choice;
}

std::optional<Constraint> read_response_format(const Field& format) {
  if (!format) return std::nullopt;
  const auto type = format["type"].as<std::string>();
  if (type == "regex") return regex_constraint(format["regex"]);
  if (type == "grammar") return grammar_constraint(format["grammar"]);
  const Field schema =
      format["json_schema"]["schema"] ? format["json_schema"]["schema"] : format["schema"];
  if (type == "text") {
    if (schema)
      reject(schema.path(), "{} needs the type \"json_object\" or \"json_schema\".", schema.path());
    return std::nullopt;
  }
  if (type != "json_object" && type != "json_schema") {
    format["type"].reject_as_not(R"("text", "json_object", "json_schema", "regex" or "grammar")");
  }
  if (schema) return schema_constraint(schema);
  if (type == "json_schema") {
    // The specification lets json_schema have only a name. Any other key is more likely a schema in
    // the wrong place, which must not pass for no schema.
    const Field wrapper = format["json_schema"];
    if (!wrapper) wrapper.reject_as_not("an object");
    for (const auto& member : wrapper.members()) {
      if (member.first == "name" || member.first == "description" || member.first == "strict")
        continue;
      reject(wrapper["schema"].path(), "{} has the unknown key {}. Put the JSON schema in {}.",
             wrapper.path(), excerpt(member.first), wrapper["schema"].path());
    }
  }
  return any_object(format);
}

struct ConstraintField {
  const char* name;
  Constraint (*read)(const Field&);
};

// These are the fields of llama.cpp, SGLang and vLLM.
constexpr std::array<ConstraintField, 8> kOtherServersFields = {{
    {"json_schema", schema_constraint},
    {"grammar", grammar_constraint},
    {"regex", regex_constraint},
    {"ebnf", grammar_constraint},
    {"guided_json", schema_constraint},
    {"guided_grammar", grammar_constraint},
    {"guided_regex", regex_constraint},
    {"guided_choice", choice_constraint},
}};

constexpr std::array<ConstraintField, 5> kStructuredOutputs = {{
    {"json", schema_constraint},
    {"grammar", grammar_constraint},
    {"regex", regex_constraint},
    {"choice", choice_constraint},
    {"json_object", any_object},
}};

}  // namespace

std::optional<Constraint> read_constraint(Body& body) {
  std::optional<Constraint> constraint = read_response_format(body["response_format"]);
  const auto take = [&](const Field& field, const ConstraintField& known) {
    const bool is_empty_schema = field.is_object() && known.read == schema_constraint;
    if (field.is_unset() && !is_empty_schema) return;
    if (constraint) {
      reject(field.path(), "{} and {} both constrain the answer. Keep one.", constraint->field,
             field.path());
    }
    constraint = known.read(field);
  };
  for (const ConstraintField& known : kOtherServersFields) take(body[known.name], known);
  for (const auto& member : body["structured_outputs"].members()) {
    const auto known = std::ranges::find(kStructuredOutputs, member.first, &ConstraintField::name);
    if (known != kStructuredOutputs.end()) {
      take(member.second, *known);
    } else if (!member.second.is_unset()) {
      reject("structured_outputs", "{} in structured_outputs is not supported.",
             excerpt(member.first));
    }
  }
  return constraint;
}

}  // namespace plait::api
