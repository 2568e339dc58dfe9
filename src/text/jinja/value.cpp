#include "text/jinja/value.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "base/error.h"
#include "text/jinja/strings.h"

namespace plait::text::jinja {
namespace {

constexpr size_t kCellOverheadBytes = 120;

template <class Content>
struct Holder final : Cell {
  Holder(Content&& held, size_t bytes, int depth) : Cell(bytes, depth), content(std::move(held)) {}
  const Content content;
};

size_t bytes_held_by(const MarkedText& text) { return text.text().capacity() + text.mark_bytes(); }
size_t bytes_held_by(const auto& items) { return items.capacity() * sizeof(items[0]); }

template <class Content>
std::shared_ptr<Cell> hold(Content content, int depth) {
  const size_t bytes = bytes_held_by(content);
  return std::make_shared<Holder<Content>>(std::move(content), bytes, depth);
}

template <class Content>
const Content& content_of(const Cell& cell) {
  return static_cast<const Holder<Content>&>(cell).content;
}

bool equal_entries(const Value& left, const Value& right) {
  if (left.length() != right.length()) return false;
  for (const auto& [key, value] : left.entries()) {
    const Value* other = right.find(key);
    if (other == nullptr || !equal(value, *other)) return false;
  }
  return true;
}

}  // namespace

Cell::Cell(size_t bytes, int depth)
    : memory_(kCellOverheadBytes + bytes), depth_(checked_depth(depth, kMaxDepth)) {}

Value::Value(double value) : kind_(Kind::real), number_(std::bit_cast<std::int64_t>(value)) {}

Value::Value(MarkedText text) : kind_(Kind::string), cell_(hold(std::move(text), 0)) {}

Value::Value(Items items, Kind kind) : kind_(kind) {
  int deepest = 0;
  for (const Value& item : items) deepest = std::max(deepest, item.depth());
  cell_ = hold(std::move(items), deepest + 1);
}

Value::Value(Entries entries) : kind_(Kind::dict) {
  int deepest = 0;
  for (const auto& [key, value] : entries) {
    deepest = std::max({deepest, key.depth(), value.depth()});
  }
  cell_ = hold(std::move(entries), deepest + 1);
}

Value::Value(std::shared_ptr<Object> object) : kind_(Kind::object), cell_(std::move(object)) {}

Value::Value(const Value& other) = default;
Value::Value(Value&& other) noexcept = default;
Value& Value::operator=(const Value& other) = default;
Value& Value::operator=(Value&& other) noexcept = default;
Value::~Value() = default;

Value Value::none() {
  Value value;
  value.kind_ = Kind::none;
  return value;
}

Value Value::missing(const Value& name) {
  Value value;
  if (name.is_text()) value.cell_ = name.cell_;
  return value;
}

Value Value::markup(MarkedText text) {
  Value value(std::move(text));
  value.kind_ = Kind::markup;
  return value;
}

Value Value::pair(Value first, Value second) {
  return Value(Items{std::move(first), std::move(second)}, Kind::tuple);
}

std::string_view Value::type_name() const {
  static constexpr std::array kNames = {"Undefined", "None", "bool",  "int",  "float",     "str",
                                        "str",       "list", "tuple", "view", "generator", "dict"};
  return is(Kind::object) ? object().type_name() : kNames.at(static_cast<size_t>(kind_));
}

void Value::require_defined() const {
  if (!is(Kind::undefined)) return;
  if (cell_) fail("'{}' is undefined", excerpt(content_of<MarkedText>(*cell_).text()));
  fail("a value is undefined");
}

void Value::fail_as_not(std::string_view wanted) const {
  require_defined();
  fail("expected {}, got {}", wanted, type_name());
}

std::int64_t Value::integer() const {
  if (!is_integral()) fail_as_not("an integer");
  return number_;
}

double Value::real() const {
  if (!is_number()) fail_as_not("a number");
  return is(Kind::real) ? std::bit_cast<double>(number_) : static_cast<double>(number_);
}

const std::string& Value::text() const { return marked().text(); }

const MarkedText& Value::marked() const {
  if (!is_text()) fail_as_not("a string");
  return content_of<MarkedText>(*cell_);
}

const Items& Value::items() const {
  if (!has_items()) fail_as_not("a list");
  return content_of<Items>(*cell_);
}

const Entries& Value::entries() const {
  if (!is(Kind::dict)) fail_as_not("a dict");
  return content_of<Entries>(*cell_);
}

Object& Value::object() const {
  if (!is(Kind::object)) fail_as_not("a function");
  return static_cast<Object&>(*cell_);
}

bool Value::truthy() const {
  if (is(Kind::none)) return false;
  if (is_number()) return real() != 0;
  if (is_text()) return !text().empty();
  return is(Kind::generator) || is(Kind::object) || length() != 0;
}

std::int64_t Value::length() const {
  if (is(Kind::undefined)) return 0;
  if (is_text()) return count_characters(text());
  if (is(Kind::dict)) return std::ssize(entries());
  if (!has_items() || is(Kind::generator)) fail_as_not("something with a length");
  return std::ssize(items());
}

Items Value::elements() const {
  Items result;
  if (is_text()) {
    for (std::string_view rest = text(); !rest.empty();) {
      result.push_back(part(take_character(rest)));
    }
  } else if (is(Kind::dict)) {
    for (const auto& entry : entries()) result.push_back(entry.first);
  } else if (!is(Kind::undefined)) {
    result = items();
  }
  Budget::spend(result.size());
  return result;
}

const Value* Value::find(const Value& key) const { return find_entry(entries(), key); }

Object::Object(int depth) : Cell(kCellOverheadBytes, depth) {}

Value Object::attribute(const Value& /*self*/, const Value& name) { return Value::missing(name); }

Value Object::call(const Arguments& /*arguments*/) { fail("a {} cannot be called", type_name()); }

std::int64_t truncate(const Value& number) {
  if (number.is_integral()) return number.integer();
  if (!(std::abs(number.real()) < 0x1p63)) fail("{} does not fit in an integer", number.real());
  return static_cast<std::int64_t>(number.real());
}

bool equal(const Value& left, const Value& right) {
  Budget::spend();
  if (left.is_text() && right.is_text()) {
    if (left.text().size() != right.text().size()) return false;
    Budget::spend_on_bytes(left.text().size());
    return left.text() == right.text();
  }
  if (left.is_integral() && right.is_integral()) return left.integer() == right.integer();
  if (left.is_number() && right.is_number()) return left.real() == right.real();
  if (left.kind() != right.kind()) return false;
  if (left.has_items()) return std::ranges::equal(left.items(), right.items(), equal);
  if (left.is(Kind::dict)) return equal_entries(left, right);
  return !left.is(Kind::object) || &left.object() == &right.object();
}

bool less(const Value& left, const Value& right) {
  Budget::spend();
  if (left.is_integral() && right.is_integral()) return left.integer() < right.integer();
  if (left.is_number() && right.is_number()) return left.real() < right.real();
  if (left.is_text() && right.is_text()) {
    Budget::spend_on_bytes(std::min(left.text().size(), right.text().size()));
    return left.text() < right.text();  // UTF-8 sorts as its code points do.
  }
  if (left.is_array() && left.kind() == right.kind()) {
    const auto [mine, theirs] = std::ranges::mismatch(left.items(), right.items(), equal);
    return theirs != right.items().end() && (mine == left.items().end() || less(*mine, *theirs));
  }
  left.require_defined();
  right.require_defined();
  fail("cannot order {} and {}", left.type_name(), right.type_name());
}

const Value* find_entry(const Entries& entries, const Value& key) {
  for (const auto& entry : entries) {
    if (equal(entry.first, key)) return &entry.second;
  }
  return nullptr;
}

void set_entry(Entries& entries, const Value& key, Value value) {
  for (auto& entry : entries) {
    if (!equal(entry.first, key)) continue;
    entry.second = std::move(value);
    return;
  }
  entries.emplace_back(key, std::move(value));
}

}  // namespace plait::text::jinja
