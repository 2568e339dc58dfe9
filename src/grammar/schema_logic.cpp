#include "grammar/schema_logic.h"

#include <algorithm>
#include <cmath>

#include "base/json.h"
#include "grammar/formats.h"
#include "grammar/regex.h"

namespace plait::grammar {
namespace {

constexpr int kMaxProofDepth = 4;

bool is_below(const Json& low, const Json& high, bool strictly) {
  return low < high || (!strictly && low == high);
}

bool admits_number(const Shape& shape, const Json& number) {
  using std::ranges::all_of;
  return all_of(shape.lower_limits,
                [&](const Shape::Limit& limit) {
                  return is_below(*limit.number, number, limit.is_exclusive);
                }) &&
         all_of(shape.upper_limits,
                [&](const Shape::Limit& limit) {
                  return is_below(number, *limit.number, limit.is_exclusive);
                }) &&
         all_of(shape.divisors, [&](const Shape::Keyword& divisor) {
           const double quotient = number.get<double>() / divisor.value->get<double>();
           return quotient == std::floor(quotient);
         });
}

bool has_no_number(const Shape& shape) {
  for (const Shape::Limit& low : shape.lower_limits) {
    for (const Shape::Limit& high : shape.upper_limits) {
      if (!is_below(*low.number, *high.number, low.is_exclusive || high.is_exclusive)) return true;
    }
  }
  return false;
}

}  // namespace

const Automaton& SchemaLogic::pattern(const Json& schema, const char* keyword,
                                      const std::string& regex) {
  budget_.spend(1 + std::ssize(regex) / 64);
  if (const auto entry = patterns_.find(regex); entry != patterns_.end()) return entry->second;
  const auto make = [&] { return regex_automaton(regex, Match::anywhere, budget_); };
  return patterns_.emplace(regex, blaming(schema, keyword, make)).first->second;
}

Conjunction SchemaLogic::of_member(const Shape& shape, const std::string& key) {
  budget_.spend(std::ssize(shape.parts.schemas) + std::ssize(shape.keys) / 8);
  return shape.of_member(&key, [&](const Json& schema, const std::string& regex) {
    budget_.spend(std::ssize(key));
    return pattern(schema, "patternProperties", regex).accepts(to_characters(key));
  });
}

bool SchemaLogic::admits(const Conjunction& conjunction, const Json& value, int depth) {
  if (depth > 2 * kMaxJsonDepth) fail("Its anyOf and oneOf are nested too deeply.");
  const Shape shape = shape_of(conjunction);
  const auto is_it = [&](const Json* listed) { return same_value(*listed, value); };
  if (shape.values && std::ranges::none_of(*shape.values, is_it)) return false;
  return admits_by_type(shape, value, depth);
}

bool SchemaLogic::admits_by_type(const Shape& shape, const Json& value, int depth) {
  if ((shape.types & type_of(value)) == 0) return false;
  for (const Shape::Keyword& choice : shape.choices) {
    const auto met =
        std::count_if(choice.value->begin(), choice.value->end(),
                      [&](const Json& branch) { return admits({{&branch}}, value, depth + 1); });
    if (met == 0 || (met > 1 && std::string_view(choice.name) == "oneOf")) return false;
  }
  for (const Shape::Keyword& negation : shape.negations) {
    if (admits({{negation.value}}, value, depth + 1)) return false;
  }
  if (value.is_number()) return admits_number(shape, value);
  if (value.is_object()) return admits_object(shape, value, depth);
  if (value.is_string()) {
    const std::u32string text = to_characters(value.get_ref<const std::string&>());
    const auto is_found = [&](const Shape::Keyword& keyword) {
      budget_.spend(std::ssize(text));
      return pattern(*keyword.schema, keyword.name, keyword.value->get<std::string>())
          .accepts(text);
    };
    return shape.lengths.has(text.size()) && std::ranges::all_of(shape.patterns, is_found) &&
           std::ranges::none_of(shape.failed_patterns, is_found);
  }
  if (!value.is_array()) return true;
  for (int index = 0; index < std::ssize(value); ++index) {
    if (!admits(shape.of_item(index), value[index], depth + 1)) return false;
    if (!shape.has_unique_items) continue;
    budget_.spend(index);
    const auto is_same = [&](const Json& earlier) { return same_value(earlier, value[index]); };
    if (std::any_of(value.begin(), value.begin() + index, is_same)) return false;
  }
  return shape.items.has(value.size());
}

bool SchemaLogic::admits_object(const Shape& shape, const Json& object, int depth) {
  for (size_t place = 0; place < shape.keys.size(); ++place) {
    if (shape.is_required[place] && !object.contains(shape.keys[place])) return false;
  }
  for (const auto& member : object.items()) {
    if (!admits(shape.key_names, Json(member.key()), depth + 1) ||
        !admits(of_member(shape, member.key()), member.value(), depth + 1)) {
      return false;
    }
  }
  return shape.members.has(object.size());
}

std::vector<const Json*> SchemaLogic::admitted_values(const Shape& shape) {
  std::vector<const Json*> values = *shape.values;
  std::erase_if(values, [&](const Json* value) { return !admits_by_type(shape, *value, 0); });
  return values;
}

bool SchemaLogic::is_impossible(const Conjunction& conjunction, int depth) {
  if (depth > kMaxProofDepth) return false;
  const Shape shape = shape_of(conjunction);
  if (shape.values) return admitted_values(shape).empty();

  unsigned types = shape.types;
  if (has_no_number(shape)) types &= ~(kWhole | kFractional);
  if (shape.lengths.min > shape.lengths.max || has_clashing_formats(shape)) types &= ~kString;
  if (shape.items.min > shape.items.max) types &= ~kArray;
  if (types == 0 || (types == kObject && has_no_object(shape, depth))) return true;
  for (const Shape::Keyword& negation : shape.negations) {
    if (is_implied(shape, *negation.value)) return true;
  }
  if (shape.choices.empty()) return false;
  const Shape::Keyword& choice = shape.choices[0];
  return std::all_of(choice.value->begin(), choice.value->end(), [&](const Json& branch) {
    return is_impossible(shape.with_branch(choice, branch), depth + 1);
  });
}

const Automaton* SchemaLogic::formatted(const Shape::Keyword& format) {
  const std::optional<std::string> regex = format_regex(format.value->get<std::string>());
  return regex ? &pattern(*format.schema, "format", "^(" + *regex + ")$") : nullptr;
}

bool SchemaLogic::has_clashing_formats(const Shape& shape) {
  if (shape.formats.size() < 2) return false;
  const Automaton* first = formatted(shape.formats.front());
  const Automaton* last = formatted(shape.formats.back());
  return first != nullptr && last != nullptr && first != last &&
         first->intersect(*last, budget_).empty();
}

// It sees only the schemas that ask for nothing but types.
bool SchemaLogic::is_implied(const Shape& shape, const Json& schema) {
  const Shape other = shape_of({{&schema}});
  return (shape.types & ~other.types) == 0 &&
         std::ranges::all_of(other.parts.schemas, [](const Json* part) {
           return part->size() == size_t{part->contains("type")} + part->contains("description") +
                                      part->contains("title");
         });
}

bool SchemaLogic::has_no_object(const Shape& shape, int depth) {
  for (size_t place = 0; place < shape.keys.size(); ++place) {
    if (!shape.is_required[place]) continue;
    const Conjunction member = of_member(shape, shape.keys[place]);
    // One schema alone is hardly ever impossible, and may be large.
    const bool is_forbidden = member.schemas.size() == 1 && *member.schemas[0] == false;
    if (is_forbidden || (member.schemas.size() > 1 && is_impossible(member, depth + 1)))
      return true;
  }
  return shape.members.min > shape.members.max;
}

}  // namespace plait::grammar
