// Spells the scalars and keys of a schema's values: as JSON, and also as a call's syntax has them.
#pragma once
#include <map>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "base/json_fwd.h"
#include "grammar/automaton_writer.h"
#include "text/syntax/argument_syntax.h"

namespace plait::grammar {

// All the schemas of one grammar that are spelled alike share one, and so share its rules.
class Notation {
 public:
  // Without a syntax, it is plain JSON, whose keys keep their schema's order.
  Notation(RuleSet& rules, AutomatonWriter& automata, std::optional<text::ArgumentSyntax> syntax,
           bool is_strict);

  const std::optional<text::ArgumentSyntax>& syntax() const { return syntax_; }
  bool is_strict() const { return is_strict_; }
  bool has_own_quote() const { return syntax_ && syntax_->quote != "\""; }
  const Symbol& space() const { return space_; }  // It may stand around items.

  Symbol scalar(const Json& value);
  Symbol string(const Automaton& texts, int max_length = kUnbounded);
  Symbol string_of_length(Counts lengths);
  // These two derive a key with its colon.
  Symbol key(const std::string& name);
  Symbol key(const Automaton& names);

  // The rest are for a list of parameters. The first two derive a key with what opens it, and the
  // others a value with what opens and closes it.
  Symbol parameter_key(const std::string& name);
  Symbol parameter_key(const Automaton& names);
  Symbol bare_string(const std::string& value);
  Symbol bare_string(const Automaton& texts, int max_length);
  Symbol literal_parameter(const Symbol& value);
  Symbol separator() { return delimiter(syntax_->separator); }

 private:
  enum class Form { quoted, bare };

  Symbol either(const Symbol& usual, Sequence other) {
    return rules_.add({{usual}, std::move(other)});
  }
  Symbol delimiter(const std::string& text);
  Symbol in_own_quotes(const Automaton& texts, int max_length);
  Symbol narrowed(const Automaton& texts, const std::string& regex, int max_length = kUnbounded);

  RuleSet& rules_;
  AutomatonWriter& automata_;
  std::optional<text::ArgumentSyntax> syntax_;
  bool is_strict_;
  Symbol space_;
  Symbol colon_;
  std::map<std::tuple<Form, std::vector<Automaton::State>, int>, Symbol> strings_;
  std::map<std::string, Automaton> regexes_;
  std::map<std::string, Symbol> delimiters_;
};

}  // namespace plait::grammar
