#include "text/jinja/operators.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "text/jinja/builtins.h"
#include "text/jinja/printing.h"
#include "text/jinja/strings.h"

namespace plait::text::jinja {
namespace {

using Operand = const Value&;

bool integral(Operand left, Operand right) { return left.is_integral() && right.is_integral(); }

void require_fit(bool overflowed) {
  if (overflowed) fail("an integer needs more than 64 bits");
}

double divisor(Operand value) {
  if (value.real() == 0) fail("division by zero");
  return value.real();
}

MarkedText joined(const MarkedText& left, const MarkedText& right) {
  MarkedText both;
  both.reserve(left.text().size() + right.text().size());
  both.append(left).append(right);
  return both;
}

Value add_texts(Operand left, Operand right) {
  if (left.is(Kind::string) && right.is(Kind::string)) return joined(left.marked(), right.marked());
  const auto safe = [](Operand side) {
    return side.is(Kind::markup) ? side.marked() : escape_html(side.marked());
  };
  return Value::markup(joined(safe(left), safe(right)));
}

Value repeat(Operand value, std::int64_t times) {
  const size_t count = std::max<std::int64_t>(times, 0);
  if (value.is_text()) {
    Writer out;
    out.repeat(value.marked(), count);
    return out.take();
  }
  const Items& part = value.items();
  Reservation().grow(count, part.size() * sizeof(Value));
  Items items;
  for (size_t copy = 0; copy < count && !part.empty(); ++copy) {
    items.insert(items.end(), part.begin(), part.end());
  }
  return Value(std::move(items), value.kind());
}

Value concatenate(Operand left, Operand right) {
  return add_texts(to_string(left), to_string(right));
}

bool at_most(Operand left, Operand right) { return less(left, right) || equal(left, right); }

std::string_view skip_characters(std::string_view text, std::int64_t count) {
  Budget::spend(count / 16);
  size_t at = 0;
  while (at < text.size() && ((text[at] & 0xC0) == 0x80 || count-- > 0)) ++at;
  return text.substr(at);
}

std::string_view substring(std::string_view text, std::int64_t first, std::int64_t count) {
  text = skip_characters(text, first);
  return text.substr(0, text.size() - skip_characters(text, count).size());
}

}  // namespace

Value add(Operand left, Operand right) {
  if (left.is_text()) return add_texts(left, right);
  if (left.is_array()) {
    if (right.kind() != left.kind()) right.fail_as_not(fmt::format("a {}", left.type_name()));
    Items items = left.items();
    items.insert(items.end(), right.items().begin(), right.items().end());
    return Value(std::move(items), left.kind());
  }
  if (!integral(left, right)) {
    const double first = left.real();
    return first + right.real();
  }
  std::int64_t sum = 0;
  require_fit(__builtin_add_overflow(left.integer(), right.integer(), &sum));
  return sum;
}

Value subtract(Operand left, Operand right) {
  if (!integral(left, right)) return left.real() - right.real();
  std::int64_t difference = 0;
  require_fit(__builtin_sub_overflow(left.integer(), right.integer(), &difference));
  return difference;
}

Value multiply(Operand left, Operand right) {
  if (left.is_text() || left.is_array()) return repeat(left, right.integer());
  if (right.is_text() || right.is_array()) return repeat(right, left.integer());
  if (!integral(left, right)) return left.real() * right.real();
  std::int64_t product = 0;
  require_fit(__builtin_mul_overflow(left.integer(), right.integer(), &product));
  return product;
}

Value divide(Operand left, Operand right) { return left.real() / divisor(right); }

Value floor_divide(Operand left, Operand right) {
  const double by = divisor(right);
  if (!integral(left, right)) return std::round((left.real() - modulo(left, right).real()) / by);
  if (right.integer() == -1) return negate(left);
  const bool rounded_up = left.integer() % right.integer() != 0 && (left.real() < 0) != (by < 0);
  return left.integer() / right.integer() - (rounded_up ? 1 : 0);
}

Value modulo(Operand left, Operand right) {
  if (left.is_text()) return percent_format(left.marked(), right);
  const double by = divisor(right);
  const Value rest = !integral(left, right)  ? Value(std::fmod(left.real(), by))
                     : right.integer() == -1 ? Value(0)
                                             : Value(left.integer() % right.integer());
  return rest.truthy() && (rest.real() < 0) != (by < 0) ? add(rest, right) : rest;
}

Value power(Operand left, Operand right) {
  if (!integral(left, right) || right.integer() < 0) return std::pow(left.real(), right.real());
  Value result = 1;
  Value square = left;
  for (std::int64_t exponent = right.integer(); exponent > 0; exponent /= 2) {
    if (exponent % 2 == 1) result = multiply(result, square);
    if (exponent > 1) square = multiply(square, square);
  }
  return result;
}

Value negate(Operand number) {
  return number.is_integral() ? subtract(0, number) : Value(-number.real());
}

bool contains(Operand container, Operand item) {
  if (container.is(Kind::undefined)) return false;
  if (container.is_text()) return find_first(container.text(), item.text()) != std::string::npos;
  if (container.is(Kind::dict)) return container.find(item) != nullptr;
  return std::ranges::any_of(container.items(), [&](Operand each) { return equal(each, item); });
}

BinaryOperator find_operator(std::string_view symbol) {
  static constexpr std::pair<std::string_view, BinaryOperator> kOperators[] = {
      {"+", add},
      {"-", subtract},
      {"*", multiply},
      {"/", divide},
      {"//", floor_divide},
      {"%", modulo},
      {"**", power},
      {"~", concatenate},
      {"==", [](Operand left, Operand right) { return Value(equal(left, right)); }},
      {"!=", [](Operand left, Operand right) { return Value(!equal(left, right)); }},
      {"<", [](Operand left, Operand right) { return Value(less(left, right)); }},
      {">", [](Operand left, Operand right) { return Value(less(right, left)); }},
      {"<=", [](Operand left, Operand right) { return Value(at_most(left, right)); }},
      {">=", [](Operand left, Operand right) { return Value(at_most(right, left)); }},
      {"in", [](Operand left, Operand right) { return Value(contains(right, left)); }},
      {"not in", [](Operand left, Operand right) { return Value(!contains(right, left)); }},
  };
  for (const auto& [written, apply] : kOperators) {
    if (written == symbol) return apply;
  }
  return nullptr;
}

Value get_attribute(Operand value, Operand name) {
  value.require_defined();
  if (value.is(Kind::object)) return value.object().attribute(value, name);
  if (const Builtin* method = find_method(value, name.text())) return bind_method(*method, value);
  const Value* found = value.is(Kind::dict) ? value.find(name) : nullptr;
  return found != nullptr ? *found : Value::missing(name);
}

Value get_item(Operand value, Operand key) {
  value.require_defined();
  if (value.is(Kind::dict)) {
    if (const Value* found = value.find(key)) return *found;
  } else if (key.is_integral() && (value.is_array() || value.is_text())) {
    const std::int64_t length = value.length();
    const std::int64_t index = key.integer() + (key.integer() < 0 ? length : 0);
    if (index < 0 || index >= length) return {};
    return value.is_text() ? value.part(substring(value.text(), index, 1)) : value.items()[index];
  }
  return key.is_text() ? get_attribute(value, key) : Value();
}

Value slice(Operand value, Operand start, Operand stop, Operand step) {
  if (!value.is_array() && !value.is_text()) value.fail_as_not("a list or a string");
  const std::int64_t length = value.length();
  const std::int64_t stride =
      step.is(Kind::none) ? 1 : std::clamp(step.integer(), -length - 1, length + 1);
  if (stride == 0) fail("a slice's step cannot be zero");
  const std::int64_t lowest = stride > 0 ? 0 : -1;
  const std::int64_t highest = lowest + length;
  const auto position = [&](Operand bound, std::int64_t fallback) {
    if (bound.is(Kind::none)) return fallback;
    return std::clamp(bound.integer() + (bound.integer() < 0 ? length : 0), lowest, highest);
  };
  const std::int64_t first = position(start, stride > 0 ? lowest : highest);
  const std::int64_t end = position(stop, stride > 0 ? highest : lowest);
  if (value.is_text() && stride == 1) {
    return value.part(substring(value.text(), first, std::max(first, end) - first));
  }

  const Value source = value.is_text() ? Value(value.elements()) : value;
  Items picked;
  for (std::int64_t at = first; stride > 0 ? at < end : at > end; at += stride) {
    picked.push_back(source.items()[at]);
  }
  if (!value.is_text()) return Value(std::move(picked), value.kind());
  return join(picked, MarkedText());
}

}  // namespace plait::text::jinja
