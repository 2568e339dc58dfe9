// Filters that go through the elements of a value.
#include <algorithm>

#include "base/error.h"
#include "text/jinja/builtins.h"
#include "text/jinja/operators.h"
#include "text/jinja/strings.h"

namespace plait::text::jinja {
namespace {

// `path` is none for the item itself, an index, or keys joined by dots such as "function.name".
Value pick(Value item, const Value& path) {
  if (path.is(Kind::none)) return item;
  if (!path.is_text()) return get_item(item, path);
  for (const Value& key : split(path, ".", -1)) {
    item = get_item(item, has_only(key.text(), is_digit) ? apply_filter("int", key, {}) : key);
  }
  return item;
}

Items pick_each(Items items, const Value& path) {
  for (Value& item : items) item = pick(item, path);
  return items;
}

// Pairs each element with the key that it is sorted or compared by.
Entries with_keys(const Value& self, const Value& path, const Value& case_sensitive) {
  Entries keyed;
  for (const Value& item : self.elements()) {
    const Value key = pick(item, path);
    keyed.emplace_back(key.is_text() && !case_sensitive.truthy() ? lower(key.text()) : key, item);
  }
  return keyed;
}

Value without_keys(const Entries& keyed, Kind kind) {
  Items items;
  for (const auto& entry : keyed) items.push_back(entry.second);
  return Value(std::move(items), kind);
}

Value sorted(Entries keyed, bool descending) {
  std::ranges::stable_sort(keyed, [&](const auto& left, const auto& right) {
    return descending ? less(right.first, left.first) : less(left.first, right.first);
  });
  return without_keys(keyed, Kind::list);
}

Value sort(const Value& self, const Arguments& arguments) {
  const auto [descending, case_sensitive, path] =
      arguments.bind({{"reverse", false}, {"case_sensitive", false}, {"attribute", Value::none()}});
  return sorted(with_keys(self, path, case_sensitive), descending.truthy());
}

Value dictsort(const Value& self, const Arguments& arguments) {
  const auto [case_sensitive, by, descending] =
      arguments.bind({{"case_sensitive", false}, {"by", "key"}, {"reverse", false}});
  if (by.text() != "key" && by.text() != "value") fail("dictsort sorts by key or by value");
  const Value pairs = entry_pairs(self, Kind::list);
  return sorted(with_keys(pairs, by.text() == "key" ? 0 : 1, case_sensitive), descending.truthy());
}

Entries with_keys(const Value& self, const Arguments& arguments) {
  const auto [case_sensitive, path] =
      arguments.bind({{"case_sensitive", false}, {"attribute", Value::none()}});
  return with_keys(self, path, case_sensitive);
}

Value unique(const Value& self, const Arguments& arguments) {
  Entries seen;
  for (const auto& entry : with_keys(self, arguments)) {
    if (find_entry(seen, entry.first) == nullptr) seen.push_back(entry);
  }
  return without_keys(seen, Kind::generator);
}

template <bool Greatest>
Value extreme(const Value& self, const Arguments& arguments) {
  return get_item(sorted(with_keys(self, arguments), Greatest), 0);
}

// Returns the arguments after the first `count`, which name the filter or test that gets the rest.
Arguments passed_on(const Arguments& arguments, size_t count) {
  const auto rest = std::span(arguments.positional).subspan(count);
  Budget::spend(rest.size() + arguments.named.size());
  return {Items(rest.begin(), rest.end()), arguments.named};
}

// These filters take any false value, none included, for an empty list.
Items elements_if_true(const Value& self) { return self.truthy() ? self.elements() : Items(); }

Value map(const Value& self, const Arguments& arguments) {
  Items items = elements_if_true(self);
  if (arguments.positional.empty()) {
    const auto [path, fallback] = arguments.bind({{"attribute"}, {"default", Value::none()}});
    for (Value& item : items) {
      item = pick(item, path);
      if (item.is(Kind::undefined) && !fallback.is(Kind::none)) item = fallback;
    }
  } else {
    const Arguments rest = passed_on(arguments, 1);
    for (Value& item : items) item = apply_filter(arguments.positional[0].text(), item, rest);
  }
  return Value(std::move(items), Kind::generator);
}

template <bool Wanted, bool ByAttribute>
Value select(const Value& self, const Arguments& arguments) {
  const Items& given = arguments.positional;
  constexpr size_t kTestAt = ByAttribute ? 1 : 0;
  if (ByAttribute && given.empty()) fail("a call lacks the name of an attribute");
  const bool has_test = given.size() > kTestAt;
  const Arguments rest = has_test ? passed_on(arguments, kTestAt + 1) : Arguments();
  Items kept;
  for (const Value& item : elements_if_true(self)) {
    const Value subject = ByAttribute ? pick(item, given[0]) : item;
    const bool passes =
        has_test ? apply_test(given[kTestAt].text(), subject, rest) : subject.truthy();
    if (passes == Wanted) kept.push_back(item);
  }
  return Value(std::move(kept), Kind::generator);
}

Value join_elements(const Value& self, const Arguments& arguments) {
  const auto [separator, path] = arguments.bind({{"d", ""}, {"attribute", Value::none()}});
  return join(pick_each(self.elements(), path), separator.marked());
}

Value sum(const Value& self, const Arguments& arguments) {
  auto [path, total] = arguments.bind({{"attribute", Value::none()}, {"start", 0}});
  for (const Value& item : pick_each(self.elements(), path)) total = add(total, item);
  return total;
}

Value items(const Value& self) {
  return entry_pairs(self.is(Kind::undefined) ? Value(Entries()) : self, Kind::generator);
}

Value length(const Value& self) { return self.length(); }

Value list(const Value& self) { return self.is(Kind::list) ? self : Value(self.elements()); }

Value reverse(const Value& self) {
  if (self.is_text()) return slice(self, Value::none(), Value::none(), -1);
  Items elements = self.elements();
  std::ranges::reverse(elements);
  return Value(std::move(elements), self.is(Kind::generator) ? Kind::list : Kind::generator);
}

constexpr Builtin kSequenceFilters[] = {
    {"count", length},
    {"dictsort", dictsort},
    {"first", [](const Value& self) { return get_item(list(self), 0); }},
    {"items", items},
    {"join", join_elements},
    {"last", [](const Value& self) { return get_item(list(self), -1); }},
    {"length", length},
    {"list", list},
    {"map", map},
    {"max", extreme<true>},
    {"min", extreme<false>},
    {"reject", select<false, false>},
    {"rejectattr", select<false, true>},
    {"reverse", reverse},
    {"select", select<true, false>},
    {"selectattr", select<true, true>},
    {"sort", sort},
    {"sum", sum},
    {"unique", unique},
};

}  // namespace

const Builtin* find_sequence_filter(std::string_view name) {
  return find_builtin(kSequenceFilters, name);
}

}  // namespace plait::text::jinja
