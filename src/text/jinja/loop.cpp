#include "text/jinja/loop.h"

#include "base/error.h"
#include "text/jinja/builtins.h"

namespace plait::text::jinja {

Loop::Loop(const Value& source, std::function<bool(const Value&)> condition)
    : Object(source.depth() + 1),
      items_(source.elements()),
      memory_(items_.capacity() * sizeof(Value)),
      condition_(std::move(condition)) {}

void Loop::finish() { tried_ = std::ssize(items_); }

bool Loop::reaches(std::int64_t index) {
  while (accepted_ <= index && tried_ < std::ssize(items_)) {
    Value item = items_[tried_++];
    if (condition_(item)) items_[accepted_++] = std::move(item);
  }
  return index >= 0 && index < accepted_;
}

std::int64_t Loop::length() {
  reaches(std::ssize(items_));
  return accepted_;
}

Value Loop::cycle(const Value& self, const Arguments& arguments) {
  const Items& choices = arguments.positional;
  if (choices.empty()) fail("loop.cycle needs values to choose from");
  return choices[static_cast<Loop&>(self.object()).index_ % std::ssize(choices)];
}

Value Loop::attribute(const Value& self, const Value& name) {
  static constexpr Builtin kCycle("cycle", cycle);
  const std::string& word = name.text();
  if (word == "index0") return index_;
  if (word == "index") return index_ + 1;
  if (word == "first") return index_ == 0;
  if (word == "last") return !reaches(index_ + 1);
  if (word == "previtem" && reaches(index_ - 1)) return items_[index_ - 1];
  if (word == "nextitem" && reaches(index_ + 1)) return items_[index_ + 1];
  if (word == "length") return length();
  if (word == "revindex") return length() - index_;
  if (word == "revindex0") return length() - index_ - 1;
  if (word == "depth") return 1;
  if (word == "depth0") return 0;
  if (word == "cycle") return bind_method(kCycle, self);
  return Value::missing(name);
}

}  // namespace plait::text::jinja
