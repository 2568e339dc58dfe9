#include "chat/parameter_types.h"

#include "base/json.h"
#include "base/json_writer.h"
#include "chat/literals.h"
#include "grammar/schema_logic.h"

namespace plait::chat {
namespace {

constexpr int kMaxChoiceDepth = 8;

// Visits the shapes that its anyOf and oneOf come to.
void for_each_shape(const grammar::SchemaLogic& logic, const grammar::Conjunction& conjunction,
                    const auto& visit, int depth = 0) {
  const grammar::Shape shape = logic.shape_of(conjunction);
  if (shape.choices.empty() || shape.values || depth == kMaxChoiceDepth) return visit(shape);
  for (const Json& branch : *shape.choices[0].value) {
    for_each_shape(logic, shape.with_branch(shape.choices[0], branch), visit, depth + 1);
  }
}

unsigned types_allowed(const grammar::SchemaLogic& logic, const grammar::Conjunction& conjunction) {
  unsigned types = 0;
  try {
    for_each_shape(logic, conjunction, [&](const grammar::Shape& shape) {
      if (!shape.values) {
        types |= shape.wanted_types();
        return;
      }
      for (const Json* value : *shape.values) types |= shape.types & grammar::type_of(*value);
    });
  } catch (const Error&) {
    return grammar::kAnyType;
  }
  return types;
}

}  // namespace

ParameterTypes::ParameterTypes(std::string_view schema) : other_types_(0) {
  try {
    grammar::Budget budget;
    grammar::SchemaLogic logic(schema, budget, grammar::Unenforced::ignored);
    for_each_shape(logic, {{&logic.document().root()}}, [&](const grammar::Shape& shape) {
      for (const std::string& key : shape.keys) {
        types_[key] |= types_allowed(logic, logic.of_member(shape, key));
      }
      for (const bool matches_patterns : {false, true}) {
        other_types_ |= types_allowed(
            logic, shape.of_member(nullptr, [&](const auto&...) { return matches_patterns; }));
      }
    });
  } catch (const Error&) {
    other_types_ = grammar::kAnyType;  // What is left of a schema that cannot be read is untyped.
  }
}

unsigned ParameterTypes::types_of(std::string_view key) const {
  const auto found = types_.find(key);
  const unsigned types = found == types_.end() ? other_types_ : found->second;
  return types == 0 ? grammar::kAnyType : types;
}

bool ParameterTypes::is_always_string(std::string_view key) const {
  return types_of(key) == grammar::kString;
}

std::string ParameterTypes::json_of(std::string_view key, std::string_view value,
                                    std::string_view quote) const {
  const unsigned types = types_of(key);
  const std::optional<std::string> json = literal_json(value, quote);
  if (!json) return json_string(value);
  if ((types & grammar::kString) == 0) return *json;
  const char first = json->front();
  const unsigned type = first == '"'   ? 0
                        : first == '{' ? grammar::kObject
                        : first == '[' ? grammar::kArray
                                       : grammar::type_of(Json::parse(*json));
  return (types & type) != 0 ? *json : json_string(value);
}

}  // namespace plait::chat
