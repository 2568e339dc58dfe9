// The values that templates work on. They behave as Python's do.
#pragma once
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "text/jinja/budget.h"

namespace plait::text::jinja {

class Value;
class Object;
struct Arguments;
using Items = std::vector<Value>;
using Entries = std::vector<std::pair<Value, Value>>;  // In order of insertion, with unique keys.

enum class Kind : std::uint8_t {
  undefined,
  none,
  boolean,
  integer,
  real,
  string,
  markup,  // A string marked safe: text that is added to it gets escaped for HTML.
  list,
  tuple,
  view,       // A view of a dict's keys, values or items cannot be indexed.
  generator,  // `map` and `select` give one. It is always true, and has no length.
  dict,
  object,
};

// The part of a value that its copies share.
class Cell {
 public:
  // Printing, comparing and destroying a value all recurse as deep as it is.
  static constexpr int kMaxDepth = 200;

  Cell(size_t bytes, int depth);
  virtual ~Cell() = default;
  int depth() const { return depth_; }

 private:
  Reservation memory_;
  int depth_;
};

// A value is cheap to copy. Only objects ever change.
class Value {
 public:
  Value() = default;  // Undefined.
  Value(bool value) : kind_(Kind::boolean), number_(value ? 1 : 0) {}
  Value(int value) : kind_(Kind::integer), number_(value) {}
  Value(std::int64_t value) : kind_(Kind::integer), number_(value) {}
  Value(double value);
  Value(MarkedText text);
  // A plain string counts as the template's own. So an operation on a string must make its result
  // with part(), derive() or a Writer, which keep the marks.
  Value(std::string text) : Value(MarkedText(std::move(text))) {}
  Value(std::string_view text) : Value(std::string(text)) {}
  Value(const char* text) : Value(std::string(text)) {}
  explicit Value(Items items, Kind kind = Kind::list);
  explicit Value(Entries entries);
  explicit Value(std::shared_ptr<Object> object);

  // These are out of line, because inlined reference counting doubles the compile time.
  Value(const Value& other);
  Value(Value&& other) noexcept;
  Value& operator=(const Value& other);
  Value& operator=(Value&& other) noexcept;
  ~Value();

  static Value none();
  static Value missing(const Value& name);  // Makes an undefined value that errors can name.
  static Value markup(MarkedText text);
  static Value pair(Value first, Value second);

  Kind kind() const { return kind_; }
  bool is(Kind kind) const { return kind_ == kind; }
  bool is_integral() const { return is(Kind::boolean) || is(Kind::integer); }
  bool is_number() const { return is_integral() || is(Kind::real); }
  bool is_text() const { return is(Kind::string) || is(Kind::markup); }
  bool is_array() const { return is(Kind::list) || is(Kind::tuple); }
  bool has_items() const { return is_array() || is(Kind::view) || is(Kind::generator); }
  int depth() const { return cell_ ? cell_->depth() : 0; }
  bool has_copies() const { return cell_.use_count() > 1; }
  std::string_view type_name() const;

  // Each throws an Error if the value is of another kind.
  std::int64_t integer() const;
  double real() const;  // Takes any number.
  const std::string& text() const;
  const MarkedText& marked() const;
  const Items& items() const;
  const Entries& entries() const;
  Object& object() const;
  void require_defined() const;
  [[noreturn]] void fail_as_not(std::string_view wanted) const;

  // These are for strings. `view` must lie within text().
  Origin origin() const { return marked().origin_of(text()); }
  Value part(std::string_view view) const { return marked().copy_of(view); }
  Value derive(std::string result) const { return MarkedText(std::move(result), origin()); }

  bool truthy() const;
  std::int64_t length() const;
  Items elements() const;                     // Returns what a loop over it visits.
  const Value* find(const Value& key) const;  // Searches a dict, and may return null.

 private:
  Kind kind_ = Kind::undefined;
  std::int64_t number_ = 0;  // Holds a real's bits too.
  std::shared_ptr<Cell> cell_;
};

// Something with behaviour of its own: a function, a namespace or a loop.
class Object : public Cell {
 public:
  explicit Object(int depth = 0);
  virtual std::string_view type_name() const = 0;
  virtual Value attribute(const Value& self, const Value& name);
  virtual Value call(const Arguments& arguments);
  virtual bool is_callable() const { return false; }
};

std::int64_t truncate(const Value& number);  // Rounds towards zero.
bool equal(const Value& left, const Value& right);
bool less(const Value& left, const Value& right);  // Throws if the two have no order.

const Value* find_entry(const Entries& entries, const Value& key);
void set_entry(Entries& entries, const Value& key, Value value);

}  // namespace plait::text::jinja
