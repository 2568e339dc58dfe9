// Writes the rules of one JSON schema. Its parts are in json_rules.cpp, scalar_rules.cpp and
// object_rules.cpp.
#pragma once
#include <deque>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "grammar/json_rules.h"
#include "grammar/numbers.h"
#include "grammar/regex.h"
#include "grammar/schema_logic.h"

namespace plait::grammar {

class SchemaWriter {
 public:
  SchemaWriter(RuleSet& rules, AutomatonWriter& automata, Notation& notation,
               std::string_view schema);

  SchemaRules write();

 private:
  struct Strings {
    std::optional<Automaton> texts;  // It is unset if lengths are all that matter.
    Counts lengths;
  };
  // These rules derive the rest of an object, from some key on.
  struct Rest {
    Symbol from_key;     // It has at least one more member.
    Symbol after_value;  // It starts with a comma, or ends.
  };

  Symbol rule_for(const Conjunction& conjunction);
  void note_contradiction(const Shape& shape, std::string_view keywords);
  std::vector<Sequence> alternatives(const Shape& shape);
  std::vector<Sequence> listed_values(const Shape& shape);
  void append_value(Sequence& sequence, const Json& value);
  std::vector<Sequence> branches(const Shape& shape, const Shape::Keyword& choice);
  std::vector<Sequence> failures(const Shape& shape, const Shape::Keyword& negation);
  std::vector<Sequence> parameter_values(const Shape& shape);
  Symbol array(const Shape& shape);

  Symbol number(const Shape& shape);
  Strings strings_of(const Shape& shape);
  Symbol string(const Shape& shape);
  Automaton names_of(const Conjunction& conjunction, int depth = 0);

  Sequence member(const Shape& object, const auto& keys, Conjunction value);
  Sequence listed_member(const Shape& object, const std::string& key);
  std::vector<Sequence> other_members(const Shape& shape);
  Rest rest_of_others(const Shape& shape, const Symbol& other, const Symbol& more, int count);
  void define_after_value(const Rest& rest, bool may_end);
  Symbol object_in_order(const Shape& shape, const std::vector<Sequence>& others);
  Symbol members_in_any_order(const Shape& shape, const std::vector<Sequence>& others);
  Symbol object(const Shape& shape);

  RuleSet& rules_;
  AutomatonWriter& automata_;
  Notation& notation_;
  Budget& budget_;
  SchemaLogic logic_;
  const Symbol space_;

  std::map<Conjunction, Symbol> rule_of_;
  std::deque<const Conjunction*> unwritten_;
  std::map<NumberKind, Symbol> numbers_;
  std::map<std::string, CountedRegex> patterns_;
  std::string contradiction_;
};

}  // namespace plait::grammar
