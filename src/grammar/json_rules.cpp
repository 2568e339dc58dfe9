#include "grammar/json_rules.h"

#include <array>
#include <charconv>
#include <cmath>
#include <deque>

#include "base/json.h"
#include "base/units.h"
#include "grammar/formats.h"
#include "grammar/numbers.h"
#include "grammar/one_of.h"
#include "grammar/regex.h"
#include "grammar/schema_logic.h"

namespace plait::grammar {
namespace {

constexpr int kMaxIndent = 32;
// A schema that lists properties and is silent on others gets as many of those again, or this many.
// A weak model would invent them for ever.
constexpr int kFewStrayKeys = 4;
constexpr int kMaxStringStates = 2000;
constexpr int kMaxDivisor = 1000;

NumberLimit to_limit(const Shape::Limit& limit, bool is_whole, double inwards) {
  if (is_whole && limit.number->is_number_integer())
    return {limit.number->dump(), limit.is_exclusive};
  // A number that is barely past the limit would be read as the limit.
  const bool is_moved = limit.is_exclusive && *limit.number != 0;
  const auto value = limit.number->get<double>();
  std::array<char, 400> text{};
  std::to_chars(text.data(), &text.back(), is_moved ? std::nextafter(value, inwards) : value,
                std::chars_format::fixed);
  return {text.data(), limit.is_exclusive && !is_moved};
}

class SchemaWriter {
 public:
  SchemaWriter(RuleSet& rules, AutomatonWriter& automata, const JsonSpaces& spaces,
               std::string_view schema)
      : rules_(rules),
        automata_(automata),
        budget_(rules.budget()),
        logic_(schema, budget_),
        space_(spaces.around_items),
        gap_(spaces.after_colon) {}

  SchemaRules write() {
    Symbol root = rule_for({{&logic_.document().root()}});
    for (; !unwritten_.empty(); unwritten_.pop_front()) {
      const Conjunction& conjunction = *unwritten_.front();
      rules_.define(rule_of_.at(conjunction), alternatives(logic_.shape_of(conjunction)));
    }
    return {std::move(root), contradiction_};
  }

 private:
  // The rule is defined later, so that schemas may refer to themselves.
  Symbol rule_for(const Conjunction& conjunction) {
    const auto [entry, is_new] = rule_of_.try_emplace(logic_.shape_of(conjunction).parts);
    if (is_new) {
      entry->second = rules_.reserve();
      unwritten_.push_back(&entry->first);
    }
    return entry->second;
  }

  void note_contradiction(const Shape& shape, std::string_view keywords) {
    if (!contradiction_.empty() || shape.parts.schemas.empty()) return;
    contradiction_ = fmt::format("Check {} at {}.", keywords,
                                 logic_.document().path_of(*shape.parts.schemas.back()));
  }

  std::vector<Sequence> alternatives(const Shape& shape) {
    if (shape.values) return listed_values(shape);
    if (!shape.choices.empty()) return branches(shape, shape.choices[0]);
    const unsigned types = shape.wanted_types();
    std::vector<Sequence> all;
    if ((types & kNull) != 0) all.push_back({literal("null")});
    if ((types & kBoolean) != 0) all.insert(all.end(), {{literal("true")}, {literal("false")}});
    if ((types & kWhole) != 0) all.push_back({number(shape)});
    if ((types & kString) != 0) all.push_back({string(shape)});
    if ((types & kArray) != 0) all.push_back({array(shape)});
    if ((types & kObject) != 0) all.push_back({object(shape)});
    if (all.empty() && shape.names_types) note_contradiction(shape, "type");
    return all;
  }

  std::vector<Sequence> listed_values(const Shape& shape) {
    std::vector<Sequence> all;
    for (const Json* value : logic_.admitted_values(shape))
      append_value(all.emplace_back(), *value);
    if (all.empty()) note_contradiction(shape, "enum and const");
    return all;
  }

  // Derives the value as it is, or with its non-ASCII characters escaped.
  Symbol scalar_symbol(const Json& scalar, const std::string& suffix = "") {
    const Symbol plain = literal(scalar.dump() + suffix);
    const Symbol escaped = literal(scalar.dump(-1, ' ', true) + suffix);
    return plain.text == escaped.text ? plain : rules_.add({{plain}, {escaped}});
  }

  void append_value(Sequence& sequence, const Json& value) {
    budget_.spend(8);
    if (!value.is_structured()) return sequence.push_back(scalar_symbol(value));
    sequence.push_back(literal(value.is_array() ? "[" : "{"));
    for (auto item = value.begin(); item != value.end(); ++item) {
      sequence.insert(sequence.end(), {literal(item == value.begin() ? "" : ","), space_});
      if (value.is_object())
        sequence.insert(sequence.end(), {scalar_symbol(item.key(), ":"), gap_});
      append_value(sequence, *item);
    }
    sequence.insert(sequence.end(), {space_, literal(value.is_array() ? "]" : "}")});
  }

  std::vector<Sequence> branches(const Shape& shape, const Shape::Keyword& choice) {
    const bool is_one_of = std::string_view(choice.name) == "oneOf";
    std::vector<Conjunction> chosen;
    std::vector<Sequence> all;
    for (const Json& branch : *choice.value) {
      Conjunction& conjunction = chosen.emplace_back(shape.with_branch(choice, branch));
      if (is_one_of) {
        const Shape narrowed = logic_.shape_of(conjunction);
        if (narrowed.choices.empty()) conjunction.types = narrowed.wanted_types();
      }
      all.push_back({rule_for(conjunction)});
    }
    if (is_one_of) check_branches_exclusive(logic_, choice, chosen);
    return all;
  }

  Symbol number(const Shape& shape) {
    NumberKind kind{.is_whole = (shape.types & kFractional) == 0 || !shape.divisors.empty()};
    constexpr double kMax = std::numeric_limits<double>::max();
    for (const Shape::Limit& limit : shape.lower_limits) {
      kind.lower_limits.push_back(to_limit(limit, kind.is_whole, kMax));
    }
    for (const Shape::Limit& limit : shape.upper_limits) {
      kind.upper_limits.push_back(to_limit(limit, kind.is_whole, -kMax));
    }
    for (const Shape::Keyword& divisor : shape.divisors) {
      if (type_of(*divisor.value) != kWhole || *divisor.value > kMaxDivisor) {
        logic_.document().refuse(
            *divisor.schema, divisor.name,
            fmt::format("can be enforced only for whole numbers up to {}.", kMaxDivisor));
      }
      kind.divisors.push_back(divisor.value->get<int>());
    }
    if (const auto entry = numbers_.find(kind); entry != numbers_.end()) return entry->second;

    const auto make = [&] { return number_automaton(kind, budget_); };
    const Automaton numbers = shape.divisors.empty()
                                  ? make()
                                  : logic_.blaming(*shape.divisors[0].schema, "multipleOf", make);
    if (numbers.empty()) note_contradiction(shape, "minimum, maximum and multipleOf");
    return numbers_[kind] = automata_.text(numbers);
  }

  // Gives nothing if lengths are all that matter.
  std::optional<Automaton> patterned_strings(const Shape& shape, Counts lengths) {
    std::optional<Automaton> strings;
    const auto narrow = [&](const Json& schema, const char* keyword, const auto& make) {
      strings = logic_.blaming(schema, keyword, [&] {
        Automaton both = strings ? strings->intersect(make(), budget_) : make();
        if (std::ssize(both.states()) <= kMaxStringStates) return both;
        fail("With the string's other keywords, it needs {} states, and may have {}.",
             format_count(std::ssize(both.states())), format_count(kMaxStringStates));
      });
    };
    for (const Shape::Keyword& format : shape.formats) {
      const std::optional<std::string> regex = format_regex(format.value->get<std::string>());
      if (!regex) continue;
      const Automaton& formatted = logic_.pattern(*format.schema, "format", "^(" + *regex + ")$");
      narrow(*format.schema, "format", [&] { return formatted; });
    }
    for (const Shape::Keyword& pattern : shape.patterns) {
      const Automaton& matching =
          logic_.pattern(*pattern.schema, "pattern", pattern.value->get<std::string>());
      narrow(*pattern.schema, "pattern", [&] { return matching; });
    }
    if (strings && lengths != Counts()) {
      narrow(*shape.parts.schemas.back(), lengths.max == kUnbounded ? "minLength" : "maxLength",
             [&] { return Automaton::of_lengths(lengths, budget_); });
    }
    return strings;
  }

  // The maximum length is left to the parser's count, so that it adds no states.
  Symbol string(const Shape& shape) {
    const auto [min, max] = shape.lengths;
    const std::optional<Automaton> strings = patterned_strings(shape, {min, kUnbounded});
    if (min > max || (strings && (strings->empty() || strings->distances_to_accept()[0] > max))) {
      note_contradiction(shape, "pattern, format, minLength and maxLength");
    }
    return strings ? string_rule(*strings, max) : automata_.string_of_length(shape.lengths);
  }

  Symbol string_rule(const Automaton& strings, int max_length = kUnbounded) {
    const auto [entry, is_new] = strings_.try_emplace({strings.states(), max_length});
    if (is_new) entry->second = automata_.string(strings, max_length);
    return entry->second;
  }

  Symbol array(const Shape& shape) {
    const Counts sizes = shape.items;
    if (sizes.min > sizes.max) {
      note_contradiction(shape, "minItems and maxItems");
      return rules_.reserve();
    }
    // The first item has no comma before it, so it counts as listed.
    const int listed = std::min(std::max(shape.listed_items, 1), sizes.max);
    const Symbol more = rules_.add({{literal(","), space_, rule_for(shape.of_item(listed))}});
    const int max_more = sizes.max == kUnbounded ? kUnbounded : sizes.max - listed;
    Sequence rest = {rules_.repeated(more, {std::max(sizes.min - listed, 0), max_more}), space_,
                     literal("]")};
    for (int index = listed - 1; index >= 0; --index) {
      rest.insert(rest.begin(),
                  {literal(index == 0 ? "" : ","), space_, rule_for(shape.of_item(index))});
      std::vector<Sequence> ways = {std::move(rest)};
      if (index >= sizes.min) ways.push_back({space_, literal("]")});
      rest = {rules_.add(ways)};
    }
    rest.insert(rest.begin(), literal("["));
    return rules_.add({std::move(rest)});
  }

  Automaton key_names(const Shape& object) {
    const Shape shape = logic_.shape_of(object.key_names);
    if (shape.values || (shape.types & kString) == 0) {
      std::vector<std::u32string> names;
      for (const Json* name :
           shape.values ? logic_.admitted_values(shape) : std::vector<const Json*>()) {
        if (name->is_string()) names.push_back(to_characters(name->get<std::string>()));
      }
      return Automaton::of_texts(std::move(names), budget_);
    }
    if (!shape.choices.empty()) {
      logic_.document().refuse(*shape.choices[0].schema, shape.choices[0].name,
                               "cannot be enforced in propertyNames. Use pattern or enum.");
    }
    if (std::optional<Automaton> names = patterned_strings(shape, shape.lengths))
      return std::move(*names);
    return Automaton::of_lengths(shape.lengths, budget_);
  }

  // Gives the members whose keys the schema does not list, by the patterns that they match.
  std::vector<Sequence> other_members(const Shape& shape) {
    struct Kind {
      Automaton keys;
      std::vector<std::string> patterns;
    };
    const auto value_of = [&](const std::vector<std::string>& patterns) {
      return shape.of_member(nullptr, [&](const Json&, const std::string& pattern) {
        return std::ranges::count(patterns, pattern) > 0;
      });
    };
    if (shape.key_patterns.empty() && logic_.shape_of(value_of({})).types == 0) return {};

    std::vector<std::u32string> listed;
    for (const std::string& key : shape.keys) listed.push_back(to_characters(key));
    std::vector<Kind> kinds = {
        {key_names(shape).subtract(Automaton::of_texts(std::move(listed), budget_), budget_)}};
    for (const Shape::Keyword& keyword : shape.key_patterns) {
      for (const auto& entry : keyword.value->items()) {
        const Automaton& matching = logic_.pattern(*keyword.schema, keyword.name, entry.key());
        for (Kind& kind : std::exchange(kinds, {})) {
          kinds.push_back({kind.keys.subtract(matching, budget_), kind.patterns});
          kind.patterns.push_back(entry.key());
          kinds.push_back({kind.keys.intersect(matching, budget_), std::move(kind.patterns)});
        }
        std::erase_if(kinds, [](const Kind& kind) { return kind.keys.empty(); });
      }
    }
    std::vector<Sequence> members;
    for (const Kind& kind : kinds) {
      const Conjunction value = value_of(kind.patterns);
      if (kind.keys.empty() || logic_.shape_of(value).types == 0) continue;
      members.push_back({string_rule(kind.keys), literal(":"), gap_, rule_for(value)});
    }
    return members;
  }

  // These rules derive the rest of an object, from some key on.
  struct Rest {
    Symbol from_key;     // It has at least one more member.
    Symbol after_value;  // It starts with a comma, or ends.
  };

  // Gives what follows the listed keys, of which `count` were written. Other keys may repeat, so at
  // most one of them counts towards minProperties.
  Rest rest_of_others(const Shape& shape, const Symbol& other, const Symbol& more, int count) {
    const int needed = std::max(shape.members.min - count, 0);
    int room = shape.members.max == kUnbounded ? kUnbounded : shape.members.max - count;
    if (shape.lists_properties && !shape.mentions_other_keys) {
      room = std::min(room, std::max(kFewStrayKeys, static_cast<int>(shape.keys.size())));
    }
    Rest rest{rules_.reserve(), rules_.reserve()};
    if (needed <= 1 && room > 0) {
      const Symbol further = rules_.repeated(more, {0, room == kUnbounded ? room : room - 1});
      rules_.define(rest.from_key, {{other, further, space_, literal("}")}});
    }
    define_after_value(rest, needed == 0);
    return rest;
  }

  void define_after_value(const Rest& rest, bool may_end) {
    std::vector<Sequence> ways = {{literal(","), space_, rest.from_key}};
    if (may_end) ways.push_back({space_, literal("}")});
    rules_.define(rest.after_value, ways);
  }

  Symbol object(const Shape& shape) {
    const Counts sizes = shape.members;
    const int keys = static_cast<int>(shape.keys.size());
    std::vector<Sequence> others = other_members(shape);
    if (!others.empty() && sizes.min > keys + 1) {
      logic_.document().refuse(
          *shape.parts.schemas.back(), "minProperties",
          "cannot be enforced beyond one key that is not listed, since keys might repeat.");
    }
    if (sizes.min > (others.empty() ? keys : sizes.max) ||
        std::ranges::count(shape.is_required, true) > sizes.max) {
      note_contradiction(shape, "minProperties and maxProperties");
    }
    const Symbol other = rules_.add(others);
    const Symbol more = rules_.add({{literal(","), space_, other}});

    // Members are counted only as far as that makes a difference.
    const int top = std::min(keys, sizes.max == kUnbounded ? sizes.min : sizes.max);
    std::vector<Rest> rests;
    for (int count = 0; count <= top; ++count)
      rests.push_back(rest_of_others(shape, other, more, count));
    bool may_end = true;
    for (int place = keys - 1; place >= 0; --place) {
      const std::string& key = shape.keys[place];
      const bool is_allowed =
          shape.key_names.schemas.empty() || logic_.admits(shape.key_names, key);
      const Symbol value = is_allowed ? rule_for(logic_.of_member(shape, key)) : rules_.reserve();
      may_end = may_end && !shape.is_required[place];
      const std::vector<Rest> later = std::exchange(rests, {});
      for (int count = 0; count <= std::min(top, place); ++count) {
        std::vector<Sequence> ways;
        if (count < sizes.max) {
          ways.push_back(
              {scalar_symbol(key, ":"), gap_, value, later[std::min(count + 1, top)].after_value});
        }
        if (!shape.is_required[place]) ways.push_back({later[count].from_key});
        rests.push_back({rules_.add(ways), rules_.reserve()});
        define_after_value(rests.back(), may_end && count >= sizes.min);
      }
    }
    std::vector<Sequence> ways = {{literal("{"), space_, rests[0].from_key}};
    if (may_end && sizes.min == 0) ways.push_back({literal("{"), space_, literal("}")});
    return rules_.add(ways);
  }

  RuleSet& rules_;
  AutomatonWriter& automata_;
  Budget& budget_;
  SchemaLogic logic_;
  const Symbol space_;
  const Symbol gap_;

  std::map<Conjunction, Symbol> rule_of_;
  std::deque<const Conjunction*> unwritten_;
  std::map<NumberKind, Symbol> numbers_;
  std::map<std::pair<std::vector<Automaton::State>, int>, Symbol> strings_;
  std::string contradiction_;
};

}  // namespace

JsonSpaces::JsonSpaces(RuleSet& rules) {
  const Symbol indent = rules.repeated(one_of(CharacterSet::of(" \t")), {0, kMaxIndent});
  around_items = rules.add({{}, {literal(" ")}, {literal("\n"), indent}});
  after_colon = rules.repeated(literal(" "), {0, 1});
}

SchemaRules add_json_schema(RuleSet& rules, AutomatonWriter& automata, const JsonSpaces& spaces,
                            std::string_view schema) {
  return SchemaWriter(rules, automata, spaces, schema).write();
}

}  // namespace plait::grammar
