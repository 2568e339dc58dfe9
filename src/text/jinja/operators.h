// Arithmetic, comparison, and reaching into values.
#pragma once
#include "text/jinja/value.h"

namespace plait::text::jinja {

Value add(const Value& left, const Value& right);
Value subtract(const Value& left, const Value& right);
Value multiply(const Value& left, const Value& right);
Value divide(const Value& left, const Value& right);
Value floor_divide(const Value& left, const Value& right);
Value modulo(const Value& left, const Value& right);
Value power(const Value& left, const Value& right);
Value negate(const Value& number);
bool contains(const Value& container, const Value& item);

// Returns the operator that is written `symbol`, such as "+" or "not in", or else null.
using BinaryOperator = Value (*)(const Value& left, const Value& right);
BinaryOperator find_operator(std::string_view symbol);

// `value.name` prefers a method to a key, and `value[key]` a key to a method. What is not there is
// undefined, but reaching into an undefined value throws.
Value get_attribute(const Value& value, const Value& name);
Value get_item(const Value& value, const Value& key);

// Bounds that were left out are none.
Value slice(const Value& value, const Value& start, const Value& stop, const Value& step);

}  // namespace plait::text::jinja
