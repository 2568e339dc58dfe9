// The `loop` variable of a for statement.
#pragma once
#include <functional>

#include "text/jinja/value.h"

namespace plait::text::jinja {

// As in Jinja, a loop's condition is tried no further ahead than the body asks to see, so the body
// can change what it decides.
class Loop final : public Object {
 public:
  Loop(const Value& source, std::function<bool(const Value&)> condition);

  bool advance() { return reaches(++index_); }
  const Value& current() const { return items_[index_]; }
  // A template can keep the loop past its statement, but the condition does not last that long.
  void finish();

  std::string_view type_name() const override { return "loop"; }
  Value attribute(const Value& self, const Value& name) override;

 private:
  bool reaches(std::int64_t index);
  std::int64_t length();
  static Value cycle(const Value& self, const Arguments& arguments);

  Items items_;  // The first `accepted_` passed the condition. Those from `tried_` on are untried.
  Reservation memory_;
  std::function<bool(const Value&)> condition_;
  std::int64_t accepted_ = 0;
  std::int64_t tried_ = 0;
  std::int64_t index_ = -1;
};

}  // namespace plait::text::jinja
