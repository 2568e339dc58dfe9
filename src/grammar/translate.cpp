#include "grammar/translate.h"

#include "base/units.h"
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

class Translator {
 public:
  Network translate(const Constraint& constraint) {
    const Symbol root = add(constraint, field_of(constraint));
    rules_.prune();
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
  using Leaf = std::pair<Constraint::Kind, std::string_view>;
  struct Part {
    Symbol rule;
    std::string field;
    std::string hint;
  };

  Symbol add(const Constraint& constraint, const std::string& outer_field) {
    const std::string& field = constraint.field.empty() ? outer_field : constraint.field;
    const Leaf leaf{constraint.kind, constraint.source};
    if (constraint.parts.empty() && leaves_.contains(leaf)) return leaves_[leaf];
    std::string hint;
    Symbol rule = blaming_field(field, [&] { return rule_of(constraint, field, hint); });
    parts_.push_back({rule, field, std::move(hint)});
    if (constraint.parts.empty()) leaves_[leaf] = rule;
    return rule;
  }

  Symbol rule_of(const Constraint& constraint, const std::string& field, std::string& hint) {
    using Kind = Constraint::Kind;
    const std::string& source = constraint.source;
    if (constraint.kind == Kind::json_schema) {
      SchemaRules schema = add_json_schema(rules_, automata_, spaces_, source);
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

  RuleSet rules_;
  AutomatonWriter automata_{rules_};
  JsonSpaces spaces_{rules_};
  std::map<Leaf, Symbol> leaves_;
  std::vector<Part> parts_;  // The inner ones come first.
};

}  // namespace

std::string field_of(const Constraint& constraint) {
  return constraint.field.empty() ? "constraint" : constraint.field;
}

std::string identity_of(const Constraint& constraint) {
  std::string identity;
  append_identity(identity, constraint, field_of(constraint), 0);
  return identity;
}

Network translate(const Constraint& constraint) {
  identity_of(constraint);  // It checks the size and the depth.
  return blaming_field(field_of(constraint), [&] { return Translator().translate(constraint); });
}

void check(const Constraint& constraint) { translate(constraint); }

}  // namespace plait::grammar
