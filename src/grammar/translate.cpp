#include "grammar/translate.h"

#include <algorithm>
#include <list>
#include <optional>
#include <set>

#include "base/units.h"
#include "grammar/arguments.h"
#include "grammar/check.h"
#include "grammar/ebnf.h"
#include "grammar/json_rules.h"
#include "grammar/regex.h"

namespace plait::grammar {
namespace {

constexpr int kMaxNesting = 32;

void append_identity(std::string& identity, const Constraint& constraint, const std::string& field,
                     int depth) {
  if (depth > kMaxNesting) reject(field, "{} has parts more than {} deep.", field, kMaxNesting);
  if (std::ssize(identity) + std::ssize(constraint.source) > kMaxSourceBytes) {
    reject(field, "{} is over the limit of {}. Simplify it.", field, format_bytes(kMaxSourceBytes));
  }
  identity += fmt::format("{} {} {} {}", static_cast<int>(constraint.kind), constraint.parts.size(),
                          constraint.source.size(), constraint.source);
  for (const Constraint& part : constraint.parts) append_identity(identity, part, field, depth + 1);
}

template <class Action>
auto blaming_field(const std::string& field, Action action) {
  try {
    return action();
  } catch (const RequestError&) {
    throw;
  } catch (const Error& error) {
    reject(field, "{}: {}", field, error.what());
  }
}

// The arguments that need not be strict, and whose schemas have given way.
struct Relaxed {
  std::set<std::string_view> schemas;
  bool all = false;
};

// All parts share one budget, however many tools a request has.
class Translator {
 public:
  explicit Translator(Relaxed& relaxed) : relaxed_(relaxed) {}

  // Gives nothing if it has found more to relax, and must be run anew.
  std::optional<Network> translate(const Constraint& constraint) {
    const Symbol root = add(constraint, field_of(constraint));
    rules_.prune();
    const size_t relaxed_before = relaxed_.schemas.size();
    for (const auto& [schema, rule] : relaxable_) {
      if (!rules_.derives_text(rule)) relaxed_.schemas.insert(schema);
    }
    if (relaxed_.schemas.size() > relaxed_before) return std::nullopt;
    for (const Part& part : parts_) {
      if (rules_.derives_text(part.rule)) continue;
      reject(part.field, "{}: No answer can meet it.{}{}", part.field, part.hint.empty() ? "" : " ",
             part.hint);
    }
    Network network = rules_.pack(root);
    if (network.memory_bytes() > kMaxNetworkBytes) {
      fail("Its grammar takes {}, and may take {}. Simplify it.",
           format_bytes(network.memory_bytes()), format_bytes(kMaxNetworkBytes));
    }
    return network;
  }

 private:
  using Leaf = std::tuple<Constraint::Kind, std::string_view, std::string_view>;
  struct Part {
    Symbol rule;
    std::string field;
    std::string hint;
  };

  Symbol add(const Constraint& constraint, const std::string& outer_field) {
    const std::string& field = constraint.field.empty() ? outer_field : constraint.field;
    const bool is_leaf =
        constraint.parts.empty() || constraint.kind == Constraint::Kind::json_schema;
    const Leaf leaf{constraint.kind, constraint.source,
                    constraint.parts.empty() ? std::string_view() : constraint.parts[0].source};
    if (is_leaf && leaves_.contains(leaf)) return leaves_[leaf];
    std::string hint;
    Symbol rule = blaming_field(field, [&] { return rule_of(constraint, field, hint); });
    parts_.push_back({rule, field, std::move(hint)});
    if (is_leaf) leaves_[leaf] = rule;
    return rule;
  }

  Notation& notation_for(const std::optional<text::ArgumentSyntax>& syntax, bool is_strict) {
    rules_.budget().spend(std::ssize(notations_));
    is_strict = is_strict && syntax && syntax->has_bare_strings;  // Nothing else depends on it.
    for (Notation& known : notations_) {
      if (known.syntax() == syntax && known.is_strict() == is_strict) return known;
    }
    return notations_.emplace_back(rules_, automata_, syntax, is_strict);
  }

  SchemaRules rules_of_schema(const Constraint& constraint) {
    const std::string_view schema = constraint.source;
    if (constraint.parts.empty())
      return add_json_schema(rules_, automata_, notation_for({}, true), schema);
    const ArgumentRules arguments = read_argument_rules(constraint.parts[0].source);
    Notation& notation = notation_for(arguments.syntax, arguments.is_strict);
    if (arguments.is_strict) return add_json_schema(rules_, automata_, notation, schema);
    if (!relaxed_.all && !relaxed_.schemas.contains(schema)) {
      try {
        SchemaRules written = add_json_schema(rules_, automata_, notation, schema);
        relaxable_.emplace_back(schema, written.root);
        return written;
      } catch (const Error&) {
        relaxed_.schemas.insert(schema);  // If the budget is spent, what follows fails too.
      }
    }
    if (!any_arguments_.contains(&notation)) {
      any_arguments_[&notation] = add_json_schema(rules_, automata_, notation, "{}").root;
    }
    return {any_arguments_[&notation]};
  }

  Symbol rule_of(const Constraint& constraint, const std::string& field, std::string& hint) {
    using Kind = Constraint::Kind;
    const std::string& source = constraint.source;
    if (constraint.kind == Kind::json_schema) {
      SchemaRules schema = rules_of_schema(constraint);
      hint = std::move(schema.contradiction);
      return schema.root;
    }
    if (constraint.kind == Kind::grammar) return add_ebnf(rules_, source);
    if (constraint.kind == Kind::regex) return add_regex(rules_, automata_, source);
    if (constraint.kind == Kind::text_without)
      return automata_.text(texts_without(source, rules_.budget()));
    if (constraint.kind == Kind::text)
      return rules_.add({{literal(to_utf8(to_characters(source)))}});

    std::vector<Sequence> ways(constraint.kind == Kind::choice ? 0 : 1);
    for (const Constraint& part : constraint.parts) {
      if (constraint.kind == Kind::choice) ways.emplace_back();
      ways.back().push_back(add(part, field));
    }
    Symbol rule = rules_.add(ways);
    if (constraint.kind != Kind::repetition) return rule;
    return rules_.add({{rules_.repeated(std::move(rule), {0, kUnbounded})}});
  }

  Relaxed& relaxed_;
  RuleSet rules_;
  AutomatonWriter automata_{rules_};
  std::list<Notation> notations_;
  std::map<const Notation*, Symbol> any_arguments_;
  std::vector<std::pair<std::string_view, Symbol>> relaxable_;
  std::map<Leaf, Symbol> leaves_;
  std::vector<Part> parts_;  // The inner ones come first.
};

bool can_relax(const Constraint& constraint) {
  if (constraint.kind != Constraint::Kind::json_schema) {
    return std::ranges::any_of(constraint.parts, can_relax);
  }
  return !constraint.parts.empty() && !read_argument_rules(constraint.parts[0].source).is_strict;
}

// A second pass does without the schemas that used up the budget or that no value meets, and a
// third without all that need not be strict.
Network translate_relaxing(const Constraint& constraint) {
  Relaxed relaxed;
  for (int pass = 0;; ++pass) {
    relaxed.all = relaxed.all || pass == 2;
    const size_t relaxed_before = relaxed.schemas.size();
    try {
      if (auto network = Translator(relaxed).translate(constraint)) return std::move(*network);
    } catch (const Error&) {
      if (relaxed.all || !can_relax(constraint)) throw;
      relaxed.all = relaxed.schemas.size() == relaxed_before;
    }
  }
}

}  // namespace

std::string field_of(const Constraint& constraint) {
  return constraint.field.empty() ? "constraint" : constraint.field;
}

std::string identity_of(const Constraint& constraint) {
  std::string identity;
  append_identity(identity, constraint, field_of(constraint), 0);
  return identity;
}

bool is_within_source_limit(const Constraint& constraint) {
  try {
    identity_of(constraint);
    return true;
  } catch (const RequestError&) {
    return false;
  }
}

Network translate(const Constraint& constraint) {
  identity_of(constraint);  // It checks the size and the depth.
  return blaming_field(field_of(constraint), [&] { return translate_relaxing(constraint); });
}

void check(const Constraint& constraint) { translate(constraint); }

}  // namespace plait::grammar
