#include "grammar/arguments.h"

#include "base/json.h"
#include "grammar/schema_logic.h"

namespace plait::grammar {
namespace {

void for_each_field(auto& rules, const auto& visit) {
  auto& syntax = rules.syntax;
  [&](auto&... fields) { (visit(fields), ...); }(
      rules.is_strict, syntax.is_object, syntax.key_open, syntax.string_open, syntax.string_close,
      syntax.literal_open, syntax.literal_close, syntax.separator, syntax.has_bare_strings,
      syntax.followers, syntax.quote, syntax.has_bare_keys);
}

}  // namespace

Constraint arguments_constraint(std::string schema, const ArgumentRules& rules) {
  Json fields = Json::array();
  for_each_field(rules, [&](const auto& field) { fields.push_back(field); });
  return {Constraint::Kind::json_schema,
          std::move(schema),
          {{Constraint::Kind::text, dump_json(fields)}}};
}

ArgumentRules read_argument_rules(std::string_view text) {
  ArgumentRules rules;
  try {
    const Json fields = Json::parse(text);
    size_t index = 0;
    for_each_field(rules, [&](auto& field) { fields.at(index++).get_to(field); });
  } catch (const Json::exception&) {
    fail("A JSON schema takes no parts.");
  }
  return rules;
}

bool arguments_fit(std::string_view schema, std::string_view arguments) {
  try {
    Budget budget;
    SchemaLogic logic(schema, budget);
    return logic.admits({{&logic.document().root()}}, parse_json(arguments, "arguments"));
  } catch (const Error&) {
    return false;
  }
}

}  // namespace plait::grammar
