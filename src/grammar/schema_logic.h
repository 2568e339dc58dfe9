// Answers the questions about a JSON schema that a grammar alone cannot answer.
#pragma once
#include <map>
#include <string>
#include <string_view>

#include "grammar/automaton.h"
#include "grammar/shape.h"

namespace plait::grammar {

class SchemaLogic {
 public:
  SchemaLogic(std::string_view schema, Budget& budget, Unenforced unenforced = Unenforced::refused)
      : document_(schema, budget), budget_(budget), unenforced_(unenforced) {}

  const SchemaDocument& document() const { return document_; }
  Shape shape_of(const Conjunction& conjunction) const {
    return {document_, conjunction, budget_, unenforced_};
  }
  Conjunction of_member(const Shape& shape, const std::string& key);

  // Accepts the strings in which `regex`, the value of that keyword, is found.
  const Automaton& pattern(const Json& schema, const char* keyword, const std::string& regex);
  const Automaton* formatted(const Shape::Keyword& format);  // It is null for an unknown format.

  bool admits(const Conjunction& conjunction, const Json& value, int depth = 0);
  std::vector<const Json*> admitted_values(const Shape& shape);  // It filters shape.values.
  // Returns true only if no value can meet it. It does not find every such case.
  bool is_impossible(const Conjunction& conjunction, int depth = 0);

  // Gives what `make` does, and blames the keyword for any Error.
  template <class Make>
  auto blaming(const Json& schema, std::string_view keyword, Make make) const {
    try {
      return make();
    } catch (const Error& error) {
      document_.refuse(schema, keyword, fmt::format("cannot be enforced. {}", error.what()));
    }
  }

 private:
  bool admits_by_type(const Shape& shape, const Json& value, int depth);
  bool admits_object(const Shape& shape, const Json& object, int depth);
  bool has_clashing_formats(const Shape& shape);
  bool is_implied(const Shape& shape, const Json& schema);
  bool has_no_object(const Shape& shape, int depth);

  SchemaDocument document_;
  Budget& budget_;
  Unenforced unenforced_;
  std::map<std::string, Automaton> patterns_;
};

}  // namespace plait::grammar
