#include "grammar/negation.h"

#include <algorithm>
#include <set>

#include "base/json.h"
#include "grammar/regex.h"

namespace plait::grammar {
namespace {

constexpr unsigned kNumber = kWhole | kFractional;

class Negator {
 public:
  Negator(SchemaLogic& logic, const Json& negated)
      : logic_(logic), negated_(negated), shape_(logic.shape_of({{&negated}})) {}

  std::vector<const Json*> ways(const Shape& context) {
    if (shape_.types != kAnyType) add(kAnyType & ~shape_.types, Json::object());
    if (shape_.values) add_other_values();
    add_objects(context);
    add_numbers();
    add_sizes(kString, "minLength", "maxLength", shape_.lengths);
    for (const Shape::Keyword& pattern : shape_.patterns) {
      add(kString, {{kUnlikeKeyword, *pattern.value}});
    }
    add_arrays();
    for (const Shape::Keyword& inner : shape_.negations) {
      add(kAnyType, {{"allOf", Json::array({logic_.document().reference_to(*inner.value)})}});
    }
    for (const Shape::Keyword& choice : shape_.choices) {
      Json none = Json::array();
      for (const Json& branch : *choice.value) none.push_back(failing(branch));
      add(kAnyType, {{"allOf", std::move(none)}});
    }
    return std::move(ways_);
  }

 private:
  Json failing(const Json& schema) const {
    return {{"not", logic_.document().reference_to(schema)}};
  }

  void add(unsigned types, Json way) {
    way[kTypesKeyword] = types;
    ways_.push_back(&logic_.document().derive(std::move(way), negated_));
  }

  void add_sizes(unsigned type, const char* min, const char* max, Counts sizes) {
    if (sizes.min > 0) add(type, {{max, sizes.min - 1}});
    if (sizes.max != kUnbounded) add(type, {{min, sizes.max + 1}});
  }

  void add_other_values() {
    unsigned listed = 0;
    std::set<Json> numbers;
    std::string strings;
    for (const Json* value : *shape_.values) {
      listed |= value->is_number() ? kNumber : type_of(*value);
      if (value->is_number()) numbers.insert(*value);
      if (value->is_string()) strings += '|' + regex_for(value->get_ref<const std::string&>());
    }
    add(kAnyType & ~listed, Json::object());
    if (!strings.empty()) add(kString, {{kUnlikeKeyword, "^(" + strings.substr(1) + ")$"}});
    for (const bool flag : {false, true}) {
      const auto is_it = [&](const Json* value) { return *value == flag; };
      if (std::ranges::none_of(*shape_.values, is_it)) add(kBoolean, {{"const", flag}});
    }
    Json gap = Json::object();
    for (const Json& number : numbers) {
      gap["exclusiveMaximum"] = number;
      add(kNumber, std::exchange(gap, {{"exclusiveMinimum", number}}));
    }
    if (!numbers.empty()) add(kNumber, std::move(gap));
  }

  void add_numbers() {
    for (const Shape::Limit& limit : shape_.lower_limits) {
      add(kNumber, {{limit.is_exclusive ? "maximum" : "exclusiveMaximum", *limit.number}});
    }
    for (const Shape::Limit& limit : shape_.upper_limits) {
      add(kNumber, {{limit.is_exclusive ? "minimum" : "exclusiveMinimum", *limit.number}});
    }
  }

  void add_arrays() {
    add_sizes(kArray, "minItems", "maxItems", shape_.items);
    for (int index = 0; index <= shape_.listed_items; ++index) {
      for (const Json* schema : shape_.of_item(index).schemas) {
        Json items(static_cast<size_t>(index), Json(true));
        items.push_back(failing(*schema));
        add(kArray, {{"minItems", index + 1}, {"prefixItems", std::move(items)}});
      }
    }
  }

  void add_objects(const Shape& context) {
    const auto with_member = [](const std::string& key, Json schema) {
      Json way;
      way["properties"][key] = std::move(schema);
      return way;
    };
    for (size_t place = 0; place < shape_.keys.size(); ++place) {
      if (shape_.is_required[place]) add(kObject, with_member(shape_.keys[place], false));
    }
    std::set<std::string_view> tried;
    for (const Shape* shape : {&context, &shape_}) {
      for (const std::string& key : shape->keys) {
        if (!tried.insert(key).second) continue;
        for (const Json* schema : logic_.of_member(shape_, key).schemas) {
          Json way = with_member(key, failing(*schema));
          way["required"] = Json::array({key});
          add(kObject, std::move(way));
        }
      }
    }
    add_sizes(kObject, "minProperties", "maxProperties", shape_.members);
  }

  SchemaLogic& logic_;
  const Json& negated_;
  const Shape shape_;
  std::vector<const Json*> ways_;
};

}  // namespace

std::vector<const Json*> ways_to_fail(SchemaLogic& logic, const Json& negated,
                                      const Shape& context) {
  return Negator(logic, logic.document().referent_of(negated)).ways(context);
}

}  // namespace plait::grammar
