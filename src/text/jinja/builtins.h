// The filters, tests and methods that templates can call, and how calls pass their arguments.
#pragma once
#include <array>
#include <optional>
#include <span>

#include "text/jinja/value.h"

namespace plait::text::jinja {

struct Parameter {
  std::string_view name;
  std::optional<Value> fallback = std::nullopt;  // Without one, the argument is required.
};

struct Arguments {
  Items positional;
  Entries named;

  // Returns one value for each parameter. Throws if an argument is missing or left over.
  template <size_t Count>
  std::array<Value, Count> bind(const Parameter (&parameters)[Count]) const {
    std::array<Value, Count> values;
    bind_into(parameters, values);
    return values;
  }
  void bind_into(std::span<const Parameter> parameters, std::span<Value> values) const;
};

// A named function of the value that is filtered, tested or has its method called.
class Builtin {
 public:
  using Plain = Value (*)(const Value& self);
  using WithArguments = Value (*)(const Value& self, const Arguments& arguments);

  constexpr Builtin(std::string_view name, Plain function) : name_(name), plain_(function) {}
  constexpr Builtin(std::string_view name, WithArguments function)
      : name_(name), with_arguments_(function) {}

  std::string_view name() const { return name_; }
  Value operator()(const Value& self, const Arguments& arguments) const;

 private:
  std::string_view name_;
  Plain plain_ = nullptr;
  WithArguments with_arguments_ = nullptr;
};

// These return null if there is none of that name.
const Builtin* find_builtin(std::span<const Builtin> table, std::string_view name);
const Builtin* find_scalar_filter(std::string_view name);
const Builtin* find_sequence_filter(std::string_view name);
const Builtin* find_method(const Value& self, std::string_view name);

// Returns a function that calls `method` on `self`. `method` must be static.
Value bind_method(const Builtin& method, const Value& self);

Value apply_filter(std::string_view name, const Value& value, const Arguments& arguments);
bool apply_test(std::string_view name, const Value& value, const Arguments& arguments);

Value entry_pairs(const Value& dict, Kind kind);  // Returns its (key, value) tuples.
MarkedText join(const Items& items, const MarkedText& separator);

}  // namespace plait::text::jinja
