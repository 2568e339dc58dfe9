// The methods of Python's strings, lists and dicts that leave them unchanged. As in transformers,
// those that would change one, such as `append`, are undefined.
#include <algorithm>
#include <charconv>

#include "base/error.h"
#include "text/jinja/builtins.h"
#include "text/jinja/operators.h"
#include "text/jinja/printing.h"
#include "text/jinja/strings.h"

namespace plait::text::jinja {
namespace {

template <std::string_view (*Strip)(std::string_view, const Value&)>
Value stripped(const Value& self, const Arguments& arguments) {
  const auto [characters] = arguments.bind({{"chars", Value::none()}});
  return self.part(Strip(self.text(), characters));
}

template <Items (*Split)(const Value&, const Value&, std::int64_t)>
Value parts(const Value& self, const Arguments& arguments) {
  const auto [separator, limit] = arguments.bind({{"sep", Value::none()}, {"maxsplit", -1}});
  return Value(Split(self, separator, limit.integer()));
}

Value lines(const Value& self, const Arguments& arguments) {
  const auto [keep_ends] = arguments.bind({{"keepends", false}});
  return Value(split_lines(self, keep_ends.truthy()));
}

template <bool FromRight>
Value partition(const Value& self, const Arguments& arguments) {
  const auto [separator] = arguments.bind({{"sep"}});
  const Items sides = (FromRight ? split_from_right : split)(self, separator.text(), 1);
  if (sides.size() == 1) {
    return Value(FromRight ? Items{"", "", self} : Items{self, "", ""}, Kind::tuple);
  }
  const std::string_view middle =
      std::string_view(self.text()).substr(sides[0].text().size(), separator.text().size());
  return Value(Items{sides[0], self.part(middle), sides[1]}, Kind::tuple);
}

template <bool AtEnd>
Value has_affix(const Value& self, const Arguments& arguments) {
  const auto [affixes] = arguments.bind({{"affix"}});
  for (const Value& affix : affixes.is(Kind::tuple) ? affixes.elements() : Items{affixes}) {
    const std::string& text = affix.text();
    Budget::spend_on_bytes(text.size());
    if (AtEnd ? self.text().ends_with(text) : self.text().starts_with(text)) return true;
  }
  return false;
}

template <bool AtEnd>
Value without_affix(const Value& self, const Arguments& arguments) {
  if (!has_affix<AtEnd>(self, arguments).truthy()) return self;
  const size_t size = arguments.bind({{"affix"}})[0].text().size();
  const std::string_view text = self.text();
  return self.part(text.substr(AtEnd ? 0 : size, text.size() - size));
}

template <bool Last>
Value position(const Value& self, const Arguments& arguments) {
  const auto [part, start, stop] = arguments.bind({{"sub"}, {"start", 0}, {"end", Value::none()}});
  const Value window = slice(self, start, stop, 1);
  const std::string_view text = window.text();
  const size_t at = Last ? find_last(text, part.text()) : find_first(text, part.text());
  if (at == std::string_view::npos) return -1;
  return slice(self, 0, start, 1).length() + count_characters(text.substr(0, at));
}

Value required_position(const Value& self, const Arguments& arguments) {
  Value found = position<false>(self, arguments);
  if (found.integer() < 0) fail("the substring is not there");
  return found;
}

Value count_parts(const Value& self, const Arguments& arguments) {
  const auto [part] = arguments.bind({{"sub"}});
  if (part.text().empty()) return self.length() + 1;
  return Value(split(self, part, -1)).length() - 1;
}

Value replace_parts(const Value& self, const Arguments& arguments) {
  const auto [old_part, new_part, limit] = arguments.bind({{"old"}, {"new"}, {"count", -1}});
  return replace(self.marked(), old_part.text(), new_part.marked(), limit.integer());
}

Value join_texts(const Value& self, const Arguments& arguments) {
  const Items texts = arguments.bind({{"iterable"}})[0].elements();
  for (const Value& text : texts) {
    if (!text.is_text()) text.fail_as_not("a string");
  }
  return join(texts, self.marked());
}

// `field` is what stands between the braces: a name, an index, or nothing for the next argument.
const Value& format_field(std::string_view field, const Arguments& arguments, size_t& next) {
  if (const Value* named = find_entry(arguments.named, field)) return *named;
  size_t index = field.empty() ? next++ : SIZE_MAX;
  const char* end = field.data() + field.size();
  if (std::from_chars(field.data(), end, index).ptr != end ||
      index >= arguments.positional.size()) {
    fail("format cannot fill in {{{}}}", excerpt(field));
  }
  return arguments.positional[index];
}

Value format_with_braces(const Value& self, const Arguments& arguments) {
  Writer out;
  size_t next = 0;
  for (std::string_view rest = self.text(); !rest.empty();) {
    if (rest.starts_with("{{") || rest.starts_with("}}")) {
      out.write(self.marked(), rest.substr(0, 1));
      rest.remove_prefix(2);
    } else if (rest[0] == '{' || rest[0] == '}') {
      const size_t close = rest.find('}');
      if (close == 0 || close == std::string_view::npos) fail("a format has a lone brace");
      print(out, format_field(rest.substr(1, close - 1), arguments, next));
      rest.remove_prefix(close + 1);
    } else {
      out.write(self.marked(), take_character(rest));
    }
  }
  return out.take();
}

bool is_alphanumeric(char32_t code) { return is_letter(code) || is_digit(code); }

template <bool (*Belongs)(char32_t)>
Value consists_of(const Value& self) {
  return has_only(self.text(), Belongs);
}

constexpr Builtin kStringMethods[] = {
    {"capitalize", [](const Value& self) { return self.derive(capitalize(self.text())); }},
    {"count", count_parts},
    {"endswith", has_affix<true>},
    {"find", position<false>},
    {"format", format_with_braces},
    {"index", required_position},
    {"isalnum", consists_of<is_alphanumeric>},
    {"isalpha", consists_of<is_letter>},
    {"isdigit", consists_of<is_digit>},
    {"islower", [](const Value& self) { return Value(is_lower(self.text())); }},
    {"isspace", consists_of<is_space>},
    {"isupper", [](const Value& self) { return Value(is_upper(self.text())); }},
    {"join", join_texts},
    {"lower", [](const Value& self) { return self.derive(lower(self.text())); }},
    {"lstrip", stripped<strip_left>},
    {"partition", partition<false>},
    {"removeprefix", without_affix<false>},
    {"removesuffix", without_affix<true>},
    {"replace", replace_parts},
    {"rfind", position<true>},
    {"rpartition", partition<true>},
    {"rsplit", parts<split_from_right>},
    {"rstrip", stripped<strip_right>},
    {"split", parts<split>},
    {"splitlines", lines},
    {"startswith", has_affix<false>},
    {"strip", stripped<strip>},
    {"title",
     [](const Value& self) { return self.derive(title(self.text(), is_cased, capitalize)); }},
    {"upper", [](const Value& self) { return self.derive(upper(self.text())); }},
};

Value copy(const Value& self) { return self; }

Value count_items(const Value& self, const Arguments& arguments) {
  const Value wanted = arguments.bind({{"value"}})[0];
  const auto matches = [&](const Value& item) { return equal(item, wanted); };
  return std::int64_t{std::ranges::count_if(self.items(), matches)};
}

Value index_of_item(const Value& self, const Arguments& arguments) {
  const auto [wanted] = arguments.bind({{"value"}});
  for (std::int64_t index = 0; index < self.length(); ++index) {
    if (equal(self.items()[index], wanted)) return index;
  }
  fail("the value is not in the list");
}

constexpr Builtin kArrayMethods[] = {
    {"copy", copy},
    {"count", count_items},
    {"index", index_of_item},
};

Value get(const Value& self, const Arguments& arguments) {
  const auto [key, fallback] = arguments.bind({{"key"}, {"default", Value::none()}});
  const Value* found = self.find(key);
  return found != nullptr ? *found : fallback;
}

Value values(const Value& self) {
  Items result;
  for (const auto& entry : self.entries()) result.push_back(entry.second);
  return Value(std::move(result), Kind::view);
}

constexpr Builtin kDictMethods[] = {
    {"copy", copy},
    {"get", get},
    {"items", [](const Value& self) { return entry_pairs(self, Kind::view); }},
    {"keys", [](const Value& self) { return Value(self.elements(), Kind::view); }},
    {"values", values},
};

}  // namespace

const Builtin* find_method(const Value& self, std::string_view name) {
  if (self.is(Kind::dict)) return find_builtin(kDictMethods, name);
  if (self.is_text()) return find_builtin(kStringMethods, name);
  return self.is_array() ? find_builtin(kArrayMethods, name) : nullptr;
}

}  // namespace plait::text::jinja
