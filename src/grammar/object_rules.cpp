// The rules of a schema's objects, and of a call's list of parameters.
#include <algorithm>
#include <bit>

#include "base/json.h"
#include "grammar/schema_writer.h"

namespace plait::grammar {
namespace {

// A schema that lists properties and is silent on others gets as many of those again, or this many.
// A weak model would invent them for ever.
constexpr int kFewStrayKeys = 4;

int max_other_keys(const Shape& shape) {
  if (!shape.lists_properties || shape.mentions_other_keys) return kUnbounded;
  return std::max({kFewStrayKeys, static_cast<int>(shape.keys.size()), shape.members.min});
}

// Divides an Earley item's count into small counters, with which a rule remembers what it has read.
class CountFields {
 public:
  struct Field {
    int shift = 0;
    int bits = 0;  // With none, its guards let everything pass.

    Symbol guard(int low, int high, bool adds) const {
      if (bits == 0) return literal("");
      const int all = (1 << bits) - 1;
      return {.kind = Symbol::Kind::guard,
              .guard = {all << shift, low << shift, std::min(high, all) << shift,
                        adds ? 1 << shift : 0}};
    }
  };

  int free_bits() const { return 31 - used_; }

  Field take(int max) {
    const auto bits = static_cast<int>(std::bit_width(static_cast<unsigned>(max)));
    if (bits > free_bits() || bits > 16) return {};
    return {std::exchange(used_, used_ + bits), bits};
  }

 private:
  int used_ = 0;
};

}  // namespace

Sequence SchemaWriter::member(const Shape& object, const auto& keys, Conjunction value) {
  if (object.parts.place != Place::parameter_list) return {notation_.key(keys), rule_for(value)};
  if (!notation_.syntax()->has_bare_strings) {
    return {notation_.parameter_key(keys), notation_.literal_parameter(rule_for(value))};
  }
  value.place = Place::parameter;
  return {notation_.parameter_key(keys), rule_for(value)};
}

Sequence SchemaWriter::listed_member(const Shape& object, const std::string& key) {
  const bool is_allowed = object.key_names.schemas.empty() || logic_.admits(object.key_names, key);
  return is_allowed ? member(object, key, logic_.of_member(object, key))
                    : Sequence{rules_.reserve()};
}

// Gives the members whose keys the schema does not list, by the patterns that they match.
std::vector<Sequence> SchemaWriter::other_members(const Shape& shape) {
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
      {names_of(shape.key_names)
           .subtract(Automaton::of_texts(std::move(listed), budget_), budget_)}};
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
    members.push_back(member(shape, kind.keys, value));
  }
  return members;
}

// Gives what follows the listed keys, of which `count` were written.
SchemaWriter::Rest SchemaWriter::rest_of_others(const Shape& shape, const Symbol& other,
                                                const Symbol& more, int count) {
  const int needed = std::max(shape.members.min - count, 0);
  int room = shape.members.max == kUnbounded ? kUnbounded : shape.members.max - count;
  room = std::min(room, max_other_keys(shape));
  Rest rest{rules_.reserve(), rules_.reserve()};
  if (room >= std::max(needed, 1)) {
    const Symbol further =
        rules_.repeated(more, {std::max(needed - 1, 0), room == kUnbounded ? room : room - 1});
    rules_.define(rest.from_key, {{other, further, space_, literal("}")}});
  }
  define_after_value(rest, needed == 0);
  return rest;
}

void SchemaWriter::define_after_value(const Rest& rest, bool may_end) {
  std::vector<Sequence> ways = {{literal(","), space_, rest.from_key}};
  if (may_end) ways.push_back({space_, literal("}")});
  rules_.define(rest.after_value, ways);
}

Symbol SchemaWriter::object_in_order(const Shape& shape, const std::vector<Sequence>& others) {
  const Counts sizes = shape.members;
  const int keys = static_cast<int>(shape.keys.size());
  const Symbol other = rules_.add(others);
  const Symbol more = rules_.add({{literal(","), space_, other}});

  // Members are counted only as far as that makes a difference.
  const int top = std::min(keys, sizes.max == kUnbounded ? sizes.min : sizes.max);
  std::vector<Rest> rests;
  for (int count = 0; count <= top; ++count)
    rests.push_back(rest_of_others(shape, other, more, count));
  bool may_end = true;
  for (int place = keys - 1; place >= 0; --place) {
    const Symbol own = rules_.add({listed_member(shape, shape.keys[place])});
    may_end = may_end && !shape.is_required[place];
    const std::vector<Rest> later = std::exchange(rests, {});
    for (int count = 0; count <= std::min(top, place); ++count) {
      std::vector<Sequence> ways;
      if (count < sizes.max) {
        ways.push_back({own, later[std::min(count + 1, top)].after_value});
      }
      if (!shape.is_required[place]) ways.push_back({later[count].from_key});
      rests.push_back({rules_.add(ways), rules_.reserve()});
      define_after_value(rests.back(), may_end && count >= sizes.min);
    }
  }
  std::vector<Sequence> ways = {{space_, rests[0].from_key}};
  if (may_end && sizes.min == 0) ways.push_back({space_, literal("}")});
  return rules_.add(ways);
}

// A rule for each set of keys would be too many. So there is one loop, and its count has a bit for
// each key. Where the bits run out, the remaining required keys keep their order among themselves,
// and the remaining optional ones may repeat.
Symbol SchemaWriter::members_in_any_order(const Shape& shape, const std::vector<Sequence>& others) {
  const bool is_list = shape.parts.place == Place::parameter_list;
  const auto required = static_cast<int>(std::ranges::count(shape.is_required, true));
  const int min_optional = std::max(shape.members.min - required, 0);
  const int max_optional =
      shape.members.max == kUnbounded ? kUnbounded : shape.members.max - required;
  if (max_optional < 0) return rules_.reserve();
  // Keys that might repeat would be counted twice, unless the matcher keeps them apart.
  const bool may_repeat = min_optional <= 1 || (!is_list && !notation_.has_own_quote());

  constexpr int kMaxCounted = 255;
  CountFields fields;
  const int counted =
      std::min(max_optional == kUnbounded && min_optional == 0 ? 0 : max_optional, kMaxCounted);
  const CountFields::Field optionals = fields.take(counted);
  if (min_optional > counted) fail("Its minProperties is over {}.", kMaxCounted);
  const int max_strays = others.empty() ? kUnbounded : max_other_keys(shape);
  const CountFields::Field strays =
      fields.take(max_strays == kUnbounded ? 0 : std::min(max_strays, 15));
  const CountFields::Field queue = fields.take(required > fields.free_bits() ? required : 0);

  const Symbol more = rules_.reserve();
  const Symbol before_first = is_list ? literal("") : space_;
  const Symbol between = is_list ? notation_.separator() : rules_.add({{literal(","), space_}});
  std::vector<Sequence> first_ways;
  std::vector<Sequence> more_ways;
  const auto add_way = [&](const Symbol& guard, bool is_required, const Symbol& own) {
    if (!is_required && max_optional == 0) return;
    const Symbol count = is_required ? literal("") : optionals.guard(0, counted - 1, true);
    first_ways.push_back({guard, count, before_first, own, more});
    more_ways.push_back({guard, count, between, own, more});
  };
  Sequence end = {optionals.guard(min_optional, counted, false)};
  int queued = 0;
  for (const bool is_required : {true, false}) {
    for (size_t place = 0; place < shape.keys.size(); ++place) {
      if (shape.is_required[place] != is_required) continue;
      const Symbol own = rules_.add({listed_member(shape, shape.keys[place])});
      const CountFields::Field seen = fields.take(1);
      if (is_required) {
        end.insert(end.end(),
                   {seen.guard(1, 1, false), {.kind = Symbol::Kind::condition, .rule = own.rule}});
      }
      if (is_required && seen.bits == 0) {
        if (queue.bits == 0) fail("An object of it requires too many keys.");
        add_way(queue.guard(queued, queued, true), true, own);
        ++queued;
      } else if (seen.bits > 0 || may_repeat) {
        add_way(seen.guard(0, 0, true), is_required, own);
      }
    }
  }
  if (!others.empty() && may_repeat) {
    add_way(strays.guard(0, std::min(max_strays, 15) - 1, true), false, rules_.add(others));
  }
  end.push_back(queue.guard(queued, queued, false));
  first_ways.push_back(end);
  more_ways.push_back(std::move(end));
  rules_.define(more, more_ways);
  return rules_.add(first_ways);
}

Symbol SchemaWriter::object(const Shape& shape) {
  const Counts sizes = shape.members;
  const int keys = static_cast<int>(shape.keys.size());
  const std::vector<Sequence> others = other_members(shape);
  if (sizes.min > (others.empty() ? keys : sizes.max) ||
      std::ranges::count(shape.is_required, true) > sizes.max) {
    note_contradiction(shape, "minProperties and maxProperties");
    return rules_.reserve();
  }
  if (shape.parts.place == Place::parameter_list) return members_in_any_order(shape, others);
  Sequence whole = {literal("{")};
  const auto required = std::ranges::count(shape.is_required, true);
  if (sizes.min > required + 1 && !notation_.has_own_quote()) {
    whole.push_back({.kind = Symbol::Kind::mark});
  }
  if (notation_.syntax()) {
    whole.insert(whole.end(), {members_in_any_order(shape, others), space_, literal("}")});
  } else {
    whole.push_back(object_in_order(shape, others));
  }
  return rules_.add({std::move(whole)});
}

}  // namespace plait::grammar
