#include "grammar/json_rules.h"

#include <algorithm>

#include "base/json.h"
#include "grammar/negation.h"
#include "grammar/one_of.h"
#include "grammar/schema_writer.h"

namespace plait::grammar {

SchemaWriter::SchemaWriter(RuleSet& rules, AutomatonWriter& automata, Notation& notation,
                           std::string_view schema)
    : rules_(rules),
      automata_(automata),
      notation_(notation),
      budget_(rules.budget()),
      logic_(schema, budget_),
      space_(notation.space()) {}

SchemaRules SchemaWriter::write() {
  Conjunction whole{{&logic_.document().root()}};
  if (notation_.syntax()) whole.types = kObject;
  if (notation_.syntax() && !notation_.syntax()->is_object) whole.place = Place::parameter_list;
  Symbol root = rule_for(whole);
  for (; !unwritten_.empty(); unwritten_.pop_front()) {
    const Conjunction& conjunction = *unwritten_.front();
    rules_.define(rule_of_.at(conjunction), alternatives(logic_.shape_of(conjunction)));
  }
  return {std::move(root), contradiction_};
}

// The rule is defined later, so that schemas may refer to themselves.
Symbol SchemaWriter::rule_for(const Conjunction& conjunction) {
  const auto [entry, is_new] = rule_of_.try_emplace(logic_.shape_of(conjunction).parts);
  if (is_new) {
    entry->second = rules_.reserve();
    unwritten_.push_back(&entry->first);
  }
  return entry->second;
}

void SchemaWriter::note_contradiction(const Shape& shape, std::string_view keywords) {
  if (!contradiction_.empty() || shape.parts.schemas.empty()) return;
  contradiction_ = fmt::format("Check {} at {}.", keywords,
                               logic_.document().path_of(*shape.parts.schemas.back()));
}

std::vector<Sequence> SchemaWriter::alternatives(const Shape& shape) {
  const bool is_parameter = shape.parts.place == Place::parameter;
  if (shape.values) return is_parameter ? parameter_values(shape) : listed_values(shape);
  if (!shape.choices.empty()) return branches(shape, shape.choices[0]);
  if (!shape.negations.empty()) return failures(shape, shape.negations[0]);
  if (is_parameter) return parameter_values(shape);
  const unsigned types = shape.wanted_types();
  std::vector<Sequence> all;
  if ((types & kNull) != 0) all.push_back({notation_.scalar(nullptr)});
  if ((types & kBoolean) != 0) {
    all.insert(all.end(), {{notation_.scalar(true)}, {notation_.scalar(false)}});
  }
  if ((types & (kWhole | kFractional)) != 0) all.push_back({number(shape)});
  if ((types & kString) != 0) all.push_back({string(shape)});
  if ((types & kArray) != 0) all.push_back({array(shape)});
  if ((types & kObject) != 0) all.push_back({object(shape)});
  if (all.empty() && shape.names_types) note_contradiction(shape, "type");
  return all;
}

std::vector<Sequence> SchemaWriter::listed_values(const Shape& shape) {
  if (shape.parts.place == Place::parameter_list) {
    logic_.document().refuse(*shape.parts.schemas[0], "enum",
                             "cannot list whole arguments for this model. Use properties.");
  }
  std::vector<Sequence> all;
  for (const Json* value : logic_.admitted_values(shape)) append_value(all.emplace_back(), *value);
  if (all.empty()) note_contradiction(shape, "enum and const");
  return all;
}

void SchemaWriter::append_value(Sequence& sequence, const Json& value) {
  budget_.spend(8);
  if (!value.is_structured()) return sequence.push_back(notation_.scalar(value));
  sequence.push_back(literal(value.is_array() ? "[" : "{"));
  for (auto item = value.begin(); item != value.end(); ++item) {
    sequence.insert(sequence.end(), {literal(item == value.begin() ? "" : ","), space_});
    if (value.is_object()) sequence.push_back(notation_.key(item.key()));
    append_value(sequence, *item);
  }
  sequence.insert(sequence.end(), {space_, literal(value.is_array() ? "]" : "}")});
}

// A branch of oneOf must fail each other branch that a value might also meet.
std::vector<Sequence> SchemaWriter::branches(const Shape& shape, const Shape::Keyword& choice) {
  const bool is_one_of = std::string_view(choice.name) == "oneOf";
  std::vector<Conjunction> chosen;
  for (const Json& branch : *choice.value) {
    Conjunction& conjunction = chosen.emplace_back(shape.with_branch(choice, branch));
    if (is_one_of) {
      const Shape narrowed = logic_.shape_of(conjunction);
      if (narrowed.choices.empty()) conjunction.types = narrowed.wanted_types();
    }
  }
  if (is_one_of) {
    const SchemaDocument& document = logic_.document();
    for (const auto& [branch, other] : overlapping_branches(logic_, choice, chosen)) {
      const Json& failed = (*choice.value)[other];
      chosen[branch].schemas.push_back(
          &document.derive({{"not", document.reference_to(failed)}}, failed));
    }
  }
  // Each dependency or condition doubles the grammar. So a branch that nothing meets is left out at
  // once, and where there are many, a key that needs others is left out too if it may be.
  constexpr size_t kMaxFreeDependencies = 6;
  const bool is_derived = logic_.document().is_derived(*choice.value);
  const bool takes_one = std::string_view(choice.name).starts_with("depend") &&
                         shape.choices.size() > kMaxFreeDependencies;
  std::vector<Sequence> all;
  for (const Conjunction& conjunction : chosen) {
    Conjunction wanted = conjunction;
    wanted.types &= shape.wanted_types();
    if (is_derived && logic_.is_impossible(wanted)) continue;
    all.push_back({rule_for(conjunction)});
    if (takes_one) break;
  }
  return all;
}

// The ways of several negations multiply, so the more there are, the fewer each may have.
std::vector<Sequence> SchemaWriter::failures(const Shape& shape, const Shape::Keyword& negation) {
  Conjunction rest = shape.parts;
  rest.decided.push_back(negation.value);
  rest.types = shape.wanted_types();
  const auto with = [&](const Json& schema) {
    Conjunction both = rest;
    both.schemas.push_back(&schema);
    return both;
  };
  if (logic_.is_impossible(with(*negation.value))) return {{rule_for(rest)}};
  const size_t count = shape.negations.size();
  const size_t max_ways = count == 1 ? 32 : count <= 3 ? 3 : 1;
  std::vector<Sequence> all;
  for (const Json* way : ways_to_fail(logic_, *negation.value, shape)) {
    if (all.size() == max_ways) break;
    if (!logic_.is_impossible(with(*way))) all.push_back({rule_for(with(*way))});
  }
  if (all.empty()) note_contradiction(shape, "not and oneOf");
  return all;
}

// A string is written bare, and any other value as a literal.
std::vector<Sequence> SchemaWriter::parameter_values(const Shape& shape) {
  Conjunction others = shape.parts;
  others.place = Place::literal;
  others.types = shape.wanted_types() & ~kString;
  std::vector<Sequence> all;
  if (others.types != 0) all.push_back({notation_.literal_parameter(rule_for(others))});
  if (shape.values) {
    for (const Json* value : logic_.admitted_values(shape)) {
      if (value->is_string()) all.push_back({notation_.bare_string(value->get<std::string>())});
    }
  } else if ((shape.wanted_types() & kString) != 0) {
    all.push_back({string(shape)});
  }
  return all;
}

Symbol SchemaWriter::array(const Shape& shape) {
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
  // The matcher follows JSON's strings only.
  const bool is_marked = shape.has_unique_items && !notation_.has_own_quote();
  if (is_marked) rest.insert(rest.begin(), {.kind = Symbol::Kind::mark});
  rest.insert(rest.begin(), literal("["));
  return rules_.add({std::move(rest)});
}

SchemaRules add_json_schema(RuleSet& rules, AutomatonWriter& automata, Notation& notation,
                            std::string_view schema) {
  return SchemaWriter(rules, automata, notation, schema).write();
}

}  // namespace plait::grammar
