#include "text/jinja/builtins.h"

#include <algorithm>

#include "base/error.h"
#include "text/jinja/printing.h"
#include "text/jinja/strings.h"

namespace plait::text::jinja {
namespace {

class BoundMethod final : public Object {
 public:
  BoundMethod(const Builtin& method, const Value& self)
      : Object(self.depth() + 1), method_(method), self_(self) {}

  std::string_view type_name() const override { return "function"; }
  bool is_callable() const override { return true; }
  Value call(const Arguments& arguments) override { return method_(self_, arguments); }

 private:
  const Builtin& method_;
  Value self_;
};

}  // namespace

void Arguments::bind_into(std::span<const Parameter> parameters, std::span<Value> values) const {
  if (positional.size() > parameters.size()) {
    fail("a call has {} arguments, and takes at most {}", positional.size(), parameters.size());
  }
  std::ranges::copy(positional, values.begin());
  const auto rest = parameters.subspan(positional.size());
  for (const auto& [name, value] : named) {
    if (std::ranges::find(rest, name.text(), &Parameter::name) == rest.end()) {
      fail("a call has the unexpected argument '{}'", excerpt(name.text()));
    }
  }
  for (size_t index = positional.size(); index < parameters.size(); ++index) {
    const Parameter& parameter = parameters[index];
    const Value* given = named.empty() ? nullptr : find_entry(named, parameter.name);
    if (given != nullptr) {
      values[index] = *given;
    } else if (parameter.fallback) {
      values[index] = *parameter.fallback;
    } else {
      fail("a call lacks the argument '{}'", parameter.name);
    }
  }
}

Value Builtin::operator()(const Value& self, const Arguments& arguments) const {
  if (with_arguments_ != nullptr) return with_arguments_(self, arguments);
  arguments.bind_into({}, {});
  return plain_(self);
}

const Builtin* find_builtin(std::span<const Builtin> table, std::string_view name) {
  const auto found = std::ranges::find(table, name, &Builtin::name);
  return found == table.end() ? nullptr : &*found;
}

Value bind_method(const Builtin& method, const Value& self) {
  return Value(std::make_shared<BoundMethod>(method, self));
}

Value apply_filter(std::string_view name, const Value& value, const Arguments& arguments) {
  // `map` can be made to apply itself.
  constexpr int kMaxFilterDepth = 16;
  thread_local int depth = 0;
  const Nesting nesting(depth, kMaxFilterDepth);

  const Builtin* filter = find_scalar_filter(name);
  if (filter == nullptr) filter = find_sequence_filter(name);
  if (filter == nullptr) fail("there is no filter named '{}'", excerpt(name));
  return (*filter)(value, arguments);
}

Value entry_pairs(const Value& dict, Kind kind) {
  Items pairs;
  for (const auto& [key, value] : dict.entries()) pairs.push_back(Value::pair(key, value));
  return Value(std::move(pairs), kind);
}

MarkedText join(const Items& items, const MarkedText& separator) {
  Writer out;
  for (const Value& item : items) {
    if (&item != &items.front()) out << separator;
    print(out, item);
  }
  return out.take();
}

}  // namespace plait::text::jinja
