// Jinja's tests: what may follow `is`.
#include "base/error.h"
#include "text/jinja/builtins.h"
#include "text/jinja/operators.h"
#include "text/jinja/printing.h"
#include "text/jinja/strings.h"

namespace plait::text::jinja {
namespace {

template <Kind Wanted>
Value is_kind(const Value& self) {
  return self.is(Wanted);
}

bool is_sequence(const Value& self) {
  return self.is_text() || self.is_array() || self.is(Kind::dict) || self.is(Kind::undefined);
}

Value is_callable(const Value& self) {
  return self.is(Kind::undefined) || (self.is(Kind::object) && self.object().is_callable());
}

Value is_divisible(const Value& self, const Arguments& arguments) {
  const auto [divisor] = arguments.bind({{"num"}});
  return equal(modulo(self, divisor), 0);
}

Value is_same(const Value& self, const Arguments& arguments) {
  const auto [other] = arguments.bind({{"other"}});
  if (self.kind() != other.kind()) return false;
  if (self.has_items()) return &self.items() == &other.items();
  if (self.is(Kind::dict)) return &self.entries() == &other.entries();
  return equal(self, other);
}

constexpr Builtin kTests[] = {
    {"defined", [](const Value& self) { return Value(!self.is(Kind::undefined)); }},
    {"undefined", is_kind<Kind::undefined>},
    {"none", is_kind<Kind::none>},
    {"boolean", is_kind<Kind::boolean>},
    {"integer", is_kind<Kind::integer>},
    {"float", is_kind<Kind::real>},
    {"mapping", is_kind<Kind::dict>},
    {"escaped", is_kind<Kind::markup>},
    {"number", [](const Value& self) { return Value(self.is_number()); }},
    {"string", [](const Value& self) { return Value(self.is_text()); }},
    {"sequence", [](const Value& self) { return Value(is_sequence(self)); }},
    {"iterable", [](const Value& self) { return Value(is_sequence(self) || self.has_items()); }},
    {"callable", is_callable},
    {"true", [](const Value& self) { return is_same(self, {{true}}); }},
    {"false", [](const Value& self) { return is_same(self, {{false}}); }},
    {"sameas", is_same},
    {"even", [](const Value& self) { return Value(equal(modulo(self, 2), 0)); }},
    {"odd", [](const Value& self) { return Value(equal(modulo(self, 2), 1)); }},
    {"divisibleby", is_divisible},
    {"lower", [](const Value& self) { return Value(is_lower(to_string(self).text())); }},
    {"upper", [](const Value& self) { return Value(is_upper(to_string(self).text())); }},
};

constexpr std::pair<std::string_view, std::string_view> kComparisonWords[] = {
    {"eq", "=="}, {"equalto", "=="}, {"ne", "!="},         {"lt", "<"},  {"lessthan", "<"},
    {"le", "<="}, {"gt", ">"},       {"greaterthan", ">"}, {"ge", ">="}, {"in", "in"},
};

}  // namespace

bool apply_test(std::string_view name, const Value& value, const Arguments& arguments) {
  if (const Builtin* test = find_builtin(kTests, name)) return (*test)(value, arguments).truthy();
  for (const auto& [word, symbol] : kComparisonWords) {
    if (name != word && name != symbol) continue;
    return find_operator(symbol)(value, arguments.bind({{"other"}})[0]).truthy();
  }
  fail("there is no test named '{}'", excerpt(name));
}

}  // namespace plait::text::jinja
