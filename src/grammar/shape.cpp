#include "grammar/shape.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <set>

#include "base/json.h"

namespace plait::grammar {
namespace {

// These keywords of the standard restrict a value too. The standard says to ignore unknown ones.
constexpr std::array kUnenforcedKeywords = {
    "contains",    "unevaluatedItems", "unevaluatedProperties",
    "$dynamicRef", "$recursiveRef",    "divisibleBy",
    "disallow",    "extends"};

constexpr std::array<std::pair<std::string_view, unsigned>, 7> kTypeNames = {{
    {"null", kNull},
    {"boolean", kBoolean},
    {"integer", kWhole},
    {"number", kWhole | kFractional},
    {"string", kString},
    {"array", kArray},
    {"object", kObject},
}};

bool is_schema(const Json& value) { return value.is_object() || value.is_boolean(); }

bool is_array_of_strings(const Json& value) {
  return value.is_array() && std::all_of(value.begin(), value.end(), std::mem_fn(&Json::is_string));
}

bool restricts_nothing(std::string_view keyword, const Json& value) {
  return keyword.starts_with("unevaluated") && (value == true || value == Json::object());
}

class ShapeReader {
 public:
  ShapeReader(Shape& shape, const SchemaDocument& document, Budget& budget, Unenforced unenforced)
      : shape_(shape), document_(document), budget_(budget), unenforced_(unenforced) {}

  void read(const std::vector<const Json*>& schemas) {
    pending_.assign(schemas.rbegin(), schemas.rend());
    std::set<const Json*> seen;
    while (!pending_.empty()) {
      schema_ = pending_.back();
      pending_.pop_back();
      budget_.spend(32 + 8 * std::ssize(*schema_));
      if (seen.insert(schema_).second && read_schema()) shape_.parts.schemas.push_back(schema_);
    }
    for (const std::string& key : required_) shape_.is_required[place_of(key)] = true;
  }

 private:
  // Returns whether the schema itself restricts the value.
  bool read_schema() {
    if (!is_schema(*schema_)) {
      fail("The schema at {} must be an object or a boolean.", document_.path_of(*schema_));
    }
    if (schema_->is_boolean()) {
      if (*schema_ == false) shape_.types = 0;
      return *schema_ == false;
    }
    restricts_ = false;
    const bool refers = schema_->contains("$ref");
    if (!refers || !document_.is_old_draft()) {
      if (unenforced_ == Unenforced::refused) refuse_unenforced();
      read_general();
      read_numbers();
      read_strings();
      read_arrays();
      read_objects();
      read_dependencies();
      read_conditions();
      if (document_.is_derived(*schema_)) read_derived();
    }
    if (refers) {
      document_.refuse_loops(*schema_);
      pending_.push_back(&document_.target_of(*schema_));
    }
    return restricts_;
  }

  bool is_decided(const Json& branches) const {
    return std::ranges::count(shape_.parts.decided, &branches) > 0;
  }

  template <class Test>
  const Json* take(const char* keyword, std::string_view expected, Test is_right) {
    const Json* value = find_member(*schema_, keyword);
    if (value == nullptr) return nullptr;
    if (!std::invoke(is_right, *value)) {
      document_.refuse(*schema_, keyword, fmt::format("must be {}.", expected));
    }
    if (value->is_structured() && !is_decided(*value)) budget_.spend(std::ssize(*value));
    restricts_ |= std::string_view(keyword) != "allOf";
    return value;
  }

  const Json* take_schemas(const char* keyword) {
    return take(keyword, "an array of schemas",
                [](const Json& value) { return value.is_array() && !value.empty(); });
  }

  void take_sizes(const char* min, const char* max, Counts& sizes) {
    const auto size_in = [&](const char* keyword, int otherwise) {
      const Json* size = take(keyword, "a whole number, 0 or more", [](const Json& value) {
        return type_of(value) == kWhole && value >= 0;
      });
      return size == nullptr ? otherwise
                             : static_cast<int>(std::min<double>(size->get<double>(), kUnbounded));
    };
    sizes.min = std::max(sizes.min, std::min(size_in(min, 0), kUnbounded - 1));
    sizes.max = std::min(sizes.max, size_in(max, kUnbounded));
  }

  void refuse_unenforced() const {
    for (const char* keyword : kUnenforcedKeywords) {
      const Json* value = find_member(*schema_, keyword);
      if (value == nullptr || restricts_nothing(keyword, *value)) continue;
      document_.refuse(*schema_, keyword,
                       "cannot be enforced. Leave it out, and check the answer.");
    }
  }

  unsigned types_named(const Json& name) const {
    for (const auto& [known, types] : kTypeNames) {
      if (name.is_string() && name.get_ref<const std::string&>() == known) return types;
    }
    document_.refuse(*schema_, "type",
                     "must name null, boolean, integer, number, string, array or object.");
  }

  void keep_values(std::vector<const Json*> allowed) {
    if (shape_.values) {
      budget_.spend(std::ssize(allowed) * std::ssize(*shape_.values));
      std::erase_if(allowed, [&](const Json* value) {
        return std::ranges::none_of(*shape_.values,
                                    [&](const Json* other) { return same_value(*value, *other); });
      });
    }
    shape_.values = std::move(allowed);
  }

  void read_general() {
    const auto is_anything = [](const Json&) { return true; };
    if (const Json* type = take("type", "", is_anything)) {
      unsigned types = type->is_array() ? 0 : types_named(*type);
      for (size_t at = 0; type->is_array() && at < type->size(); ++at)
        types |= types_named((*type)[at]);
      shape_.types &= types;
      shape_.names_types = true;
    }
    if (const Json* value = take("const", "", is_anything)) keep_values({value});
    if (const Json* list = take("enum", "an array", &Json::is_array)) {
      std::vector<const Json*> values;
      for (const Json& value : *list) values.push_back(&value);
      keep_values(std::move(values));
    }
    for (const char* keyword : {"anyOf", "oneOf"}) {
      const Json* branches = take_schemas(keyword);
      if (branches != nullptr && !is_decided(*branches)) {
        shape_.choices.push_back({schema_, keyword, branches});
      }
    }
    if (const Json* all = take_schemas("allOf")) {
      for (auto part = all->rbegin(); part != all->rend(); ++part) pending_.push_back(&*part);
    }
  }

  // In draft 4, the exclusive keyword is a flag on the other.
  void take_limit(const char* keyword, const char* exclusive_keyword,
                  std::vector<Shape::Limit>& limits) {
    const Json* exclusive = take(exclusive_keyword, "a number", [](const Json& value) {
      return value.is_number() || value.is_boolean();
    });
    if (exclusive != nullptr && exclusive->is_number()) limits.push_back({exclusive, true});
    if (const Json* limit = take(keyword, "a number", &Json::is_number)) {
      limits.push_back({limit, exclusive != nullptr && *exclusive == true});
    }
  }

  void read_numbers() {
    take_limit("minimum", "exclusiveMinimum", shape_.lower_limits);
    take_limit("maximum", "exclusiveMaximum", shape_.upper_limits);
    const auto is_positive = [](const Json& value) { return value.is_number() && value > 0; };
    if (const Json* divisor = take("multipleOf", "a number above 0", is_positive)) {
      shape_.divisors.push_back({schema_, "multipleOf", divisor});
    }
  }

  void read_strings() {
    take_sizes("minLength", "maxLength", shape_.lengths);
    if (const Json* pattern = take("pattern", "a string", &Json::is_string)) {
      shape_.patterns.push_back({schema_, "pattern", pattern});
    }
    if (const Json* format = take("format", "a string", &Json::is_string)) {
      shape_.formats.push_back({schema_, "format", format});
    }
  }

  void read_arrays() {
    take_sizes("minItems", "maxItems", shape_.items);
    if (const Json* unique = take("uniqueItems", "true or false", &Json::is_boolean)) {
      shape_.has_unique_items |= unique->get<bool>();
    }
    take("additionalItems", "a schema", is_schema);
    const Json* listed = take("prefixItems", "an array of schemas", &Json::is_array);
    const Json* items = take("items", "a schema", [&](const Json& value) {
      return is_schema(value) || (value.is_array() && listed == nullptr);
    });
    if (items != nullptr && items->is_array()) listed = items;
    if (listed != nullptr)
      shape_.listed_items = std::max(shape_.listed_items, static_cast<int>(listed->size()));
    if (listed != nullptr || items != nullptr) shape_.implied_types |= kArray;
  }

  size_t place_of(const std::string& key) {
    budget_.spend(8);
    const auto [entry, is_new] = key_places_.try_emplace(key, shape_.keys.size());
    if (is_new) {
      shape_.keys.push_back(key);
      shape_.is_required.push_back(false);
    }
    return entry->second;
  }

  void read_objects() {
    take_sizes("minProperties", "maxProperties", shape_.members);
    const Json* properties = take("properties", "an object", &Json::is_object);
    const Json* patterns = take("patternProperties", "an object", &Json::is_object);
    const Json* others = take("additionalProperties", "a schema", is_schema);
    const Json* names = take("propertyNames", "a schema", is_schema);
    const Json* required = take("required", "an array of strings", is_array_of_strings);
    if (properties != nullptr) {
      for (const auto& property : properties->items()) place_of(property.key());
      shape_.lists_properties |= !properties->empty() && !document_.is_derived(*schema_);
    }
    if (patterns != nullptr)
      shape_.key_patterns.push_back({schema_, "patternProperties", patterns});
    if (names != nullptr) shape_.key_names.schemas.push_back(names);
    for (size_t at = 0; required != nullptr && at < required->size(); ++at) {
      required_.push_back((*required)[at].get<std::string>());
    }
    const bool mentions_others = patterns != nullptr || others != nullptr || names != nullptr;
    shape_.mentions_other_keys |= mentions_others;
    if (mentions_others || properties != nullptr || required != nullptr) {
      shape_.implied_types |= kObject;
    }
  }

  // A dependency is a choice: either its key is missing, or it is there with all that it needs.
  void read_dependencies() {
    const auto is_keys_or_schema = [](const Json& needs) {
      return is_schema(needs) || is_array_of_strings(needs);
    };
    for (const char* keyword : {"dependencies", "dependentRequired", "dependentSchemas"}) {
      const Json* all =
          take(keyword, "an object of schemas or arrays of strings", [&](const Json& value) {
            return value.is_object() && std::all_of(value.begin(), value.end(), is_keys_or_schema);
          });
      if (all == nullptr) continue;
      for (const auto& entry : all->items()) {
        const Json& branches = document_.branches_of_dependency(entry.key(), entry.value());
        if (!is_decided(branches)) shape_.choices.push_back({schema_, keyword, &branches});
      }
    }
  }

  void read_conditions() {
    const Json* negated = take("not", "a schema", is_schema);
    if (negated != nullptr && !is_decided(*negated)) {
      document_.refuse_loops(*schema_);
      shape_.negations.push_back({schema_, "not", negated});
    }
    if (!schema_->contains("then") && !schema_->contains("else")) return;
    if (take("if", "a schema", is_schema) == nullptr) return;
    document_.refuse_loops(*schema_);
    const Json& branches = document_.branches_of_condition(*schema_);
    if (!is_decided(branches)) shape_.choices.push_back({schema_, "if", &branches});
  }

  void read_derived() {
    if (const Json* types = take(kTypesKeyword, "", &Json::is_number)) {
      shape_.types &= types->get<unsigned>();
    }
    if (const Json* pattern = take(kUnlikeKeyword, "", &Json::is_string)) {
      shape_.failed_patterns.push_back({schema_, "not", pattern});
    }
  }

  Shape& shape_;
  const SchemaDocument& document_;
  Budget& budget_;
  Unenforced unenforced_;
  std::vector<const Json*> pending_;  // The last one is read next.
  const Json* schema_ = nullptr;
  bool restricts_ = false;
  std::vector<std::string> required_;
  std::unordered_map<std::string, size_t> key_places_;
};

}  // namespace

unsigned type_of(const Json& value) {
  if (value.is_number()) {
    return std::floor(value.get<double>()) == value.get<double>() ? kWhole : kFractional;
  }
  if (value.is_structured()) return value.is_array() ? kArray : kObject;
  return value.is_string() ? kString : value.is_boolean() ? kBoolean : kNull;
}

bool same_value(const Json& left, const Json& right) {
  if (type_of(left) != type_of(right) || left.size() != right.size()) return false;
  if (left.is_array()) return std::equal(left.begin(), left.end(), right.begin(), same_value);
  if (!left.is_object()) return left == right;
  return std::ranges::all_of(left.get_ref<const Json::object_t&>(), [&](const auto& member) {
    const Json* other = find_member(right, member.first);
    return other != nullptr && same_value(member.second, *other);
  });
}

Shape::Shape(const SchemaDocument& document, const Conjunction& conjunction, Budget& budget,
             Unenforced unenforced)
    : parts{.decided = conjunction.decided, .types = conjunction.types, .place = conjunction.place},
      types(conjunction.types) {
  ShapeReader(*this, document, budget, unenforced).read(conjunction.schemas);
}

Conjunction Shape::with_branch(const Keyword& choice, const Json& branch) const {
  Conjunction chosen = parts;
  chosen.schemas.push_back(&branch);
  chosen.decided.push_back(choice.value);
  return chosen;
}

Conjunction Shape::of_member(const std::string* key, const KeyTest& matches) const {
  Conjunction member;
  for (const Json* schema : parts.schemas) {
    const size_t before = member.schemas.size();
    const Json* properties = find_member(*schema, "properties");
    if (const Json* own =
            properties != nullptr && key != nullptr ? find_member(*properties, *key) : nullptr) {
      member.schemas.push_back(own);
    }
    if (const Json* by_pattern = find_member(*schema, "patternProperties")) {
      for (const auto& entry : by_pattern->items()) {
        if (matches(*schema, entry.key())) member.schemas.push_back(&entry.value());
      }
    }
    const Json* other = find_member(*schema, "additionalProperties");
    if (other != nullptr && member.schemas.size() == before) member.schemas.push_back(other);
  }
  return member;
}

Conjunction Shape::of_item(int index) const {
  Conjunction item;
  for (const Json* schema : parts.schemas) {
    const Json* listed = find_member(*schema, "prefixItems");
    const Json* rest = find_member(*schema, "items");
    if (rest != nullptr && rest->is_array()) {
      listed = std::exchange(rest, find_member(*schema, "additionalItems"));
    }
    const Json* own = listed != nullptr && index < std::ssize(*listed) ? &(*listed)[index] : rest;
    if (own != nullptr) item.schemas.push_back(own);
  }
  return item;
}

unsigned Shape::wanted_types() const {
  return names_types || values || (types & implied_types) == 0 ? types : types & implied_types;
}

}  // namespace plait::grammar
