#include "grammar/ebnf.h"

#include <map>

#include "grammar/scanner.h"

namespace plait::grammar {
namespace {

constexpr std::u32string_view kNameCharacters =
    U"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-";

class EbnfParser {
 public:
  EbnfParser(RuleSet& rules, std::string_view source) : rules_(rules), in_(source) {}

  Symbol parse() {
    for (skip_blanks(); !in_.done(); skip_blanks()) {
      if (!at_definition()) in_.fail("a rule such as root ::= \"yes\" | \"no\" should begin");
      Name& name = take_name();
      if (std::exchange(name.is_defined, true)) in_.fail("this rule is defined again");
      skip_blanks();
      in_.skip(U"::=");
      rules_.define(name.rule, alternatives(0));
    }
    for (const auto& [text, name] : names_) {
      if (name.is_defined) continue;
      in_.go_to(name.first_use);
      in_.fail(fmt::format("the rule {:.60} is not defined", text));
    }
    if (!names_.contains("root")) fail("It has no rule named root, which is where it starts.");
    return names_["root"].rule;
  }

 private:
  struct Name {
    Symbol rule;
    size_t first_use;
    bool is_defined = false;
  };

  void skip_blanks() {
    while (in_.at_one_of(U" \t\r\n#\uFEFF")) {
      if (in_.take() != '#') continue;
      while (!in_.done() && !in_.at_one_of(U"\r\n")) in_.take();
    }
  }

  bool at_definition() {
    const size_t start = in_.position();
    if (!in_.at_one_of(kNameCharacters)) return false;
    while (in_.at_one_of(kNameCharacters)) in_.take();
    skip_blanks();
    const bool is_definition = in_.skip(U"::=");
    in_.go_to(start);
    return is_definition;
  }

  Name& take_name() {
    const size_t start = in_.position();
    std::string text;
    while (in_.at_one_of(kNameCharacters)) text += static_cast<char>(in_.take());
    if (!names_.contains(text)) names_[text] = {rules_.reserve(), start};
    return names_[text];
  }

  std::vector<Sequence> alternatives(int depth) {
    std::vector<Sequence> sequences(1);
    for (skip_blanks(); !in_.done() && !in_.at_one_of(U")") && !at_definition(); skip_blanks()) {
      rules_.budget().spend(32);
      if (in_.skip(U"|")) {
        sequences.emplace_back();
      } else if (const std::optional<Counts> counts = in_.take_quantifier()) {
        if (sequences.back().empty()) in_.fail("a quantifier has nothing to repeat");
        Symbol& last = sequences.back().back();
        last = rules_.repeated(std::move(last), *counts);
      } else {
        sequences.back().push_back(element(depth));
      }
    }
    return sequences;
  }

  Symbol element(int depth) {
    if (in_.at_one_of(kNameCharacters)) return take_name().rule;
    if (in_.at_one_of(U"[")) return one_of(in_.take_set());
    if (in_.skip(U".")) return one_of(CharacterSet::all());
    if (in_.skip(U"\"")) {
      std::u32string text;
      while (!in_.skip(U"\"")) {
        if (in_.at_one_of(U"\r\n")) in_.fail("a closing quote is missing");
        text += in_.take_character();
      }
      return literal(to_utf8(text));
    }
    if (!in_.skip(U"(")) in_.fail("a string, a class, a name or a group should begin");
    if (depth == Scanner::kMaxDepth) in_.fail("groups are nested too deeply");
    Symbol group = rules_.add(alternatives(depth + 1));
    if (!in_.skip(U")")) in_.fail("a ) is missing");
    return group;
  }

  RuleSet& rules_;
  Scanner in_;
  std::map<std::string, Name> names_;
};

}  // namespace

Symbol add_ebnf(RuleSet& rules, std::string_view source) {
  return EbnfParser(rules, source).parse();
}

}  // namespace plait::grammar
