#include "text/jinja/globals.h"

#include "base/calendar.h"
#include "base/error.h"
#include "base/units.h"
#include "text/jinja/builtins.h"
#include "text/jinja/function.h"
#include "text/jinja/operators.h"
#include "text/jinja/printing.h"
#include "text/jinja/strings.h"

namespace plait::text::jinja {
namespace {

Value dict(const Arguments& arguments) {
  const auto [source] = Arguments{arguments.positional}.bind({{"source", Value(Entries())}});
  Entries entries;
  if (source.is(Kind::dict)) {
    entries = source.entries();
  } else {
    for (const Value& pair : source.items()) {
      if (pair.length() != 2) pair.fail_as_not("a pair");
      set_entry(entries, get_item(pair, 0), get_item(pair, 1));
    }
  }
  for (const auto& [name, value] : arguments.named) set_entry(entries, name, value);
  return Value(std::move(entries));
}

Value range(const Arguments& arguments) {
  constexpr std::int64_t kMax = 100'000;  // As in Jinja's sandbox.
  auto [start, stop, step] = arguments.bind({{"start"}, {"stop", 0}, {"step", 1}});
  if (arguments.positional.size() == 1) std::swap(start, stop);
  if (step.integer() == 0) fail("a range's step cannot be zero");
  Items numbers;
  for (std::int64_t at = start.integer();
       step.integer() > 0 ? at < stop.integer() : at > stop.integer();
       at = add(at, step).integer()) {
    if (std::ssize(numbers) == kMax) fail("a range is longer than {}", format_count(kMax));
    Budget::spend();
    numbers.emplace_back(at);
  }
  return Value(std::move(numbers));
}

Value raise_exception(const Arguments& arguments) {
  throw Error(excerpt(to_string(arguments.bind({{"message"}})[0]).text()));
}

}  // namespace

Value Namespace::attribute(const Value& /*self*/, const Value& name) {
  const Value* found = find_entry(attributes_, name);
  return found != nullptr ? *found : Value::missing(name);
}

void Namespace::set(const Value& name, Value value) {
  const size_t before = attributes_.capacity();
  set_entry(attributes_, name, std::move(value));
  memory_.grow(attributes_.capacity() - before, sizeof(Entries::value_type));
}

Globals::~Globals() {
  for (const auto& space : namespaces_) space->clear();
}

Value Globals::find(const Value& name) {
  if (name.text() == "dict") return make_function(dict);
  if (name.text() == "range") return make_function(range);
  if (name.text() == "raise_exception") return make_function(raise_exception);
  if (name.text() == "namespace") {
    return make_function([this](const Arguments& arguments) { return make_namespace(arguments); });
  }
  if (name.text() == "strftime_now") {
    return make_function([this](const Arguments& arguments) {
      const auto [format] = arguments.bind({{"format"}});
      Budget::spend(16 + format.text().size());
      return format.derive(format_local_time(now_, format.text()));
    });
  }
  return Value::missing(name);
}

Value Globals::make_namespace(const Arguments& arguments) {
  const Value attributes = dict(arguments);
  const auto space = namespaces_.emplace_back(std::make_shared<Namespace>());
  for (const auto& [name, value] : attributes.entries()) space->set(name, value);
  return Value(space);
}

}  // namespace plait::text::jinja
