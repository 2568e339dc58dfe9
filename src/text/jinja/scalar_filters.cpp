// Filters that make or change one text or number.
#include <algorithm>
#include <cmath>

#include "base/decimal.h"
#include "base/error.h"
#include "text/jinja/builtins.h"
#include "text/jinja/operators.h"
#include "text/jinja/printing.h"
#include "text/jinja/strings.h"

namespace plait::text::jinja {
namespace {

Value with_default(const Value& self, const Arguments& arguments) {
  const auto [fallback, if_false] = arguments.bind({{"default_value", ""}, {"boolean", false}});
  return self.is(Kind::undefined) || (if_false.truthy() && !self.truthy()) ? fallback : self;
}

Value escape(const Value& self) {
  return self.is(Kind::markup) ? self : Value::markup(escape_html(to_string(self).marked()));
}

Value format_with_percents(const Value& self, const Arguments& arguments) {
  if (!arguments.named.empty()) fail("format takes no named arguments");
  return percent_format(to_string(self).marked(), Value(arguments.positional, Kind::tuple));
}

MarkedText paid_copy(const Value& text) {
  Budget::spend_on_bytes(text.text().size());
  return text.marked();
}

// Returns a string as it is, and for a number that many spaces.
MarkedText indentation(const Value& width) {
  return paid_copy(width.is_text() ? width : multiply(" ", width));
}

Value indent(const Value& self, const Arguments& arguments) {
  const auto [width, first, blank] =
      arguments.bind({{"width", 4}, {"first", false}, {"blank", false}});
  const MarkedText margin = indentation(width);
  const Items lines = split_lines(add(self.marked(), "\n"), false);
  Writer out;
  for (const Value& line : lines) {
    const bool is_first = &line == &lines.front();
    if (!is_first) out << "\n";
    if (is_first ? first.truthy() : line.truthy() || blank.truthy()) out << margin;
    out << line.marked();
  }
  return out.take();
}

Value replace_in_text(const Value& self, const Arguments& arguments) {
  const auto [old_part, new_part, count] =
      arguments.bind({{"old"}, {"new"}, {"count", Value::none()}});
  return replace(to_string(self).marked(), to_string(old_part).text(), to_string(new_part).marked(),
                 count.is(Kind::none) ? -1 : count.integer());
}

// Jinja's idea of a word differs from that of Python's str.title.
bool continues_word(char32_t code) {
  return !is_space(code) && std::u32string_view(U"-({[<").find(code) == std::u32string_view::npos;
}

std::string title_case(std::string_view text) { return title(text, continues_word, upper); }

template <std::string (*Change)(std::string_view)>
Value with_case(const Value& self) {
  const Value string = to_string(self);
  return string.derive(Change(string.text()));
}

// This is transformers' filter, which is json.dumps. Jinja's own would escape HTML.
Value tojson(const Value& self, const Arguments& arguments) {
  const auto [ascii_only, width, separators, sort_keys] =
      arguments.bind({{"ensure_ascii", false},
                      {"indent", Value::none()},
                      {"separators", Value::none()},
                      {"sort_keys", false}});
  JsonStyle style{.ascii_only = ascii_only.truthy(), .sort_keys = sort_keys.truthy()};
  if (!width.is(Kind::none)) {
    style.indent = indentation(width);
    style.after_item = MarkedText(",");
  }
  if (!separators.is(Kind::none)) {
    if (separators.length() != 2) fail("tojson takes two separators");
    style.after_item = paid_copy(get_item(separators, 0));
    style.after_key = paid_copy(get_item(separators, 1));
  }
  return to_json(self, style);
}

Value trim(const Value& self, const Arguments& arguments) {
  const auto [characters] = arguments.bind({{"chars", Value::none()}});
  const Value string = to_string(self);
  return string.part(strip(string.text(), characters));
}

Value truncate_text(const Value& self, const Arguments& arguments) {
  const auto [length, cut_words, ending, leeway] =
      arguments.bind({{"length", 255}, {"killwords", false}, {"end", "..."}, {"leeway", 5}});
  if (!less(add(length, leeway), self.length())) return self;
  const Value kept = slice(self, 0, subtract(length, ending.length()), Value::none());
  return add(cut_words.truthy() ? kept : split_from_right(kept, " ", 1)[0], ending);
}

template <class Number>
std::optional<Number> parse_number(std::string_view text) {
  text = strip(text);
  if (text.starts_with('+')) text.remove_prefix(1);
  Budget::spend(text.size());
  Number number{};
  const auto [end, error] = from_decimal(text, number);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return number;
}

std::optional<double> as_real(const Value& value) {
  value.require_defined();
  if (value.is_text()) return parse_number<double>(value.text());
  return value.is_number() ? std::optional(value.real()) : std::nullopt;
}

Value to_float(const Value& self, const Arguments& arguments) {
  const auto [fallback] = arguments.bind({{"default", 0.0}});
  const std::optional<double> number = as_real(self);
  return number ? Value(*number) : fallback;
}

Value to_int(const Value& self, const Arguments& arguments) {
  const auto [fallback] = arguments.bind({{"default", 0}});
  if (self.is_integral()) return self.integer();
  if (self.is_text()) {
    if (const auto exact = parse_number<std::int64_t>(self.text())) return *exact;
  }
  const std::optional<double> number = as_real(self);
  return number && std::isfinite(*number) ? Value(truncate(*number)) : fallback;
}

Value round(const Value& self, const Arguments& arguments) {
  const auto [precision, method] = arguments.bind({{"precision", 0}, {"method", "common"}});
  const double scale = std::pow(10.0, precision.real());
  if (method.text() == "ceil") return std::ceil(self.real() * scale) / scale;
  if (method.text() == "floor") return std::floor(self.real() * scale) / scale;
  if (method.text() != "common") fail("round's method must be common, ceil or floor");
  if (precision.integer() < 0) {
    const double unit = std::pow(10.0, -precision.real());
    const double rounded = std::nearbyint(self.real() / unit) * unit;
    return self.is_integral() ? Value(truncate(rounded)) : Value(rounded);
  }
  if (self.is_integral()) return self.integer();
  // It goes through decimal digits, because scaling would round twice.
  const std::int64_t digits = std::min<std::int64_t>(precision.integer(), 330);
  return to_float(fmt::format("{:.{}f}", self.real(), digits), {});
}

constexpr Builtin kScalarFilters[] = {
    {"abs", [](const Value& self) { return self.real() < 0 ? negate(self) : add(self, 0); }},
    {"capitalize", with_case<capitalize>},
    {"d", with_default},
    {"default", with_default},
    {"e", escape},
    {"escape", escape},
    {"float", to_float},
    {"format", format_with_percents},
    {"indent", indent},
    {"int", to_int},
    {"lower", with_case<lower>},
    {"replace", replace_in_text},
    {"round", round},
    {"safe", [](const Value& self) { return Value::markup(to_string(self).marked()); }},
    {"string", [](const Value& self) { return self.is_text() ? self : to_string(self); }},
    {"title", with_case<title_case>},
    {"tojson", tojson},
    {"trim", trim},
    {"truncate", truncate_text},
    {"upper", with_case<upper>},
};

}  // namespace

const Builtin* find_scalar_filter(std::string_view name) {
  return find_builtin(kScalarFilters, name);
}

}  // namespace plait::text::jinja
