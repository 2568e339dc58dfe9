// The rules of a schema's numbers and strings.
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "base/json.h"
#include "base/units.h"
#include "grammar/negation.h"
#include "grammar/schema_writer.h"

namespace plait::grammar {
namespace {

constexpr int kMaxStringStates = 2000;
constexpr int kMaxDivisorDigits = 1000;
constexpr int kMaxDivisorDecimals = 8;

// std::to_chars() can do this, but brings 100 kB of tables into the WebAssembly module.
std::string without_exponent(double value) {
  std::string shortest = fmt::format("{}", value);
  const size_t mark = shortest.find('e');
  if (mark == std::string::npos) return shortest;
  const int exponent = std::stoi(shortest.substr(mark + 1));
  if (exponent > 0) return fmt::format("{:.0f}", value);
  shortest.resize(mark);
  std::erase(shortest, '.');
  return shortest.insert(value < 0 ? 1 : 0, "0." + std::string(-exponent - 1, '0'));
}

NumberLimit to_limit(const Shape::Limit& limit, bool is_whole, double inwards) {
  if (is_whole && limit.number->is_number_integer())
    return {limit.number->dump(), limit.is_exclusive};
  // A number that is barely past the limit would be read as the limit.
  const bool is_moved = limit.is_exclusive && *limit.number != 0;
  const auto value = limit.number->get<double>();
  return {without_exponent(is_moved ? std::nextafter(value, inwards) : value),
          limit.is_exclusive && !is_moved};
}

std::optional<Divisor> to_divisor(double value) {
  double scale = 1;
  for (int decimals = 0; decimals <= kMaxDivisorDecimals; ++decimals, scale *= 10) {
    const double digits = std::round(value * scale);
    if (digits > kMaxDivisorDigits) break;
    if (digits / scale == value) return Divisor{static_cast<int>(digits), decimals};
  }
  return std::nullopt;
}

}  // namespace

Symbol SchemaWriter::number(const Shape& shape) {
  NumberKind kind{.is_whole = (shape.types & kFractional) == 0,
                  .is_fractional = (shape.types & kWhole) == 0};
  for (const Shape::Keyword& keyword : shape.divisors) {
    const std::optional<Divisor> divisor = to_divisor(keyword.value->get<double>());
    if (!divisor) {
      logic_.document().refuse(
          *keyword.schema, keyword.name,
          fmt::format("can be enforced only for a number of three digits, with up to {} decimals.",
                      kMaxDivisorDecimals));
    }
    kind.divisors.push_back(*divisor);
    kind.is_whole = kind.is_whole || (divisor->decimals == 0 && !kind.is_fractional);
  }
  constexpr double kMax = std::numeric_limits<double>::max();
  for (const Shape::Limit& limit : shape.lower_limits) {
    kind.lower_limits.push_back(to_limit(limit, kind.is_whole, kMax));
  }
  for (const Shape::Limit& limit : shape.upper_limits) {
    kind.upper_limits.push_back(to_limit(limit, kind.is_whole, -kMax));
  }
  if (const auto entry = numbers_.find(kind); entry != numbers_.end()) return entry->second;

  const auto make = [&] { return number_automaton(kind, budget_); };
  const Automaton numbers = shape.divisors.empty()
                                ? make()
                                : logic_.blaming(*shape.divisors[0].schema, "multipleOf", make);
  if (numbers.empty()) note_contradiction(shape, "minimum, maximum and multipleOf");
  return numbers_[kind] = automata_.text(numbers);
}

// The maximum length is left to the parser's count, so that it adds no states.
SchemaWriter::Strings SchemaWriter::strings_of(const Shape& shape) {
  Strings strings{.lengths = shape.lengths};
  std::optional<Automaton>& texts = strings.texts;
  const auto narrow = [&](const Json& schema, const char* keyword, const auto& make) {
    texts = logic_.blaming(schema, keyword, [&] {
      Automaton both = texts ? texts->intersect(make(), budget_) : make();
      if (std::ssize(both.states()) <= kMaxStringStates) return both;
      fail("With the string's other keywords, it needs {} states, and may have {}.",
           format_count(std::ssize(both.states())), format_count(kMaxStringStates));
    });
  };
  for (const Shape::Keyword& pattern : shape.patterns) {
    narrow(*pattern.schema, "pattern", [&] {
      const auto& regex = pattern.value->get_ref<const std::string&>();
      budget_.spend(1 + std::ssize(regex) / 64);
      if (!patterns_.contains(regex)) patterns_.emplace(regex, counted_regex(regex, budget_));
      const CountedRegex& counted = patterns_.at(regex);
      budget_.spend(std::ssize(counted.texts.states()));
      strings.lengths = {std::max(strings.lengths.min, counted.lengths.min),
                         std::min(strings.lengths.max, counted.lengths.max)};
      return counted.texts;
    });
  }
  for (const Shape::Keyword& format : shape.formats) {
    const Automaton* formatted = logic_.formatted(format);
    if (formatted == nullptr) continue;
    // zod names a format beside a pattern that breaks it, such as a time without a zone.
    const bool gives_way =
        &format == shape.formats.data() && texts && texts->intersect(*formatted, budget_).empty();
    if (!gives_way) narrow(*format.schema, "format", [&] { return *formatted; });
  }
  for (const Shape::Keyword& pattern : shape.failed_patterns) {
    const Automaton& matching =
        logic_.pattern(*pattern.schema, "pattern", pattern.value->get<std::string>());
    narrow(*pattern.schema, "not",
           [&] { return Automaton::of_lengths({}, budget_).subtract(matching, budget_); });
  }
  if (texts && strings.lengths.min > 0) {
    narrow(*shape.parts.schemas.back(), "minLength", [&] {
      return Automaton::of_lengths({strings.lengths.min, kUnbounded}, budget_);
    });
  }
  return strings;
}

Symbol SchemaWriter::string(const Shape& shape) {
  const Strings strings = strings_of(shape);
  const std::optional<Automaton>& texts = strings.texts;
  const auto [min, max] = strings.lengths;
  if (min > max || (texts && (texts->empty() || texts->distances_to_accept()[0] > max))) {
    note_contradiction(shape, "pattern, format, minLength and maxLength");
    return rules_.reserve();
  }
  if (shape.parts.place == Place::parameter) {
    return notation_.bare_string(texts ? *texts : Automaton::of_lengths({min, kUnbounded}, budget_),
                                 max);
  }
  return texts ? notation_.string(*texts, max) : notation_.string_of_length(strings.lengths);
}

// Gives the keys that propertyNames allows.
Automaton SchemaWriter::names_of(const Conjunction& conjunction, int depth) {
  if (depth > kMaxJsonDepth) fail("Its propertyNames has too many choices.");
  const Shape shape = logic_.shape_of(conjunction);
  if (shape.values || (shape.types & kString) == 0) {
    std::vector<std::u32string> names;
    for (const Json* name :
         shape.values ? logic_.admitted_values(shape) : std::vector<const Json*>()) {
      if (name->is_string()) names.push_back(to_characters(name->get<std::string>()));
    }
    return Automaton::of_texts(std::move(names), budget_);
  }
  const Automaton all = Automaton::of_lengths({}, budget_);
  if (shape.choices.empty() && shape.negations.empty()) {
    const Strings strings = strings_of(shape);
    return strings.texts.value_or(all).intersect(Automaton::of_lengths(strings.lengths, budget_),
                                                 budget_);
  }
  const bool negates = shape.choices.empty();
  const Shape::Keyword& keyword = negates ? shape.negations[0] : shape.choices[0];
  std::vector<const Json*> ways;
  if (negates) {
    ways = ways_to_fail(logic_, *keyword.value, shape);
  } else {
    for (const Json& branch : *keyword.value) ways.push_back(&branch);
  }
  Automaton in_none = all;
  Automaton in_at_most_one = all;
  for (const Json* way : ways) {
    const Automaton own = names_of(shape.with_branch(keyword, *way), depth + 1);
    if (std::string_view(keyword.name) == "oneOf") {
      in_at_most_one = in_at_most_one.subtract(own.subtract(in_none, budget_), budget_);
    }
    in_none = in_none.subtract(own, budget_);
  }
  return in_at_most_one.subtract(in_none, budget_);
}

}  // namespace plait::grammar
