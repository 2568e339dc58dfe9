#include "text/jinja/printing.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "base/error.h"
#include "text/jinja/strings.h"

namespace plait::text::jinja {
namespace {

std::string number_text(const Value& number) {
  if (number.is_integral()) return std::to_string(number.integer());
  if (std::isnan(number.real())) return "nan";
  const std::string text = fmt::format("{}", number.real());
  return text.find_first_of(".en") == std::string::npos ? text + ".0" : text;
}

// Writes the escape that Python and JSON share for `code`, if there is one.
bool write_short_escape(Writer& out, char32_t code) {
  const size_t at = std::u32string_view(U"\\\n\r\t").find(code);
  if (at == std::u32string_view::npos) return false;
  out << "\\" << std::string_view("\\nrt").substr(at, 1);
  return true;
}

void write_quoted(Writer& out, const Value& string) {
  std::string_view text = string.text();
  const auto has = [&](char byte) { return text.find(byte) != std::string_view::npos; };
  const std::string_view quote = has('\'') && !has('"') ? "\"" : "'";
  out << quote;
  out.set_origin(string.origin());
  while (!text.empty()) {
    const std::string_view character = take_character(text);
    std::string_view undecoded = character;
    const std::uint32_t code = take_code(undecoded);
    if (write_short_escape(out, code)) continue;
    if (is_printable(code)) {
      out << (character == quote ? "\\" : "") << character;
    } else if (code <= 0xFF) {
      out << fmt::format("\\x{:02x}", code);
    } else {
      out << (code <= 0xFFFF ? fmt::format("\\u{:04x}", code) : fmt::format("\\U{:08x}", code));
    }
  }
  out.set_origin(Author::chat_template);
  out << quote;
}

void write_repr(Writer& out, const Value& value) {
  std::string_view separator;
  if (value.is_text()) {
    write_quoted(out, value);
  } else if (value.is(Kind::boolean)) {
    out << (value.truthy() ? "True" : "False");
  } else if (value.is_number()) {
    out << number_text(value);
  } else if (value.is(Kind::dict)) {
    out << "{";
    for (const auto& [key, item] : value.entries()) {
      write_repr(out << std::exchange(separator, ", "), key);
      write_repr(out << ": ", item);
    }
    out << "}";
  } else if (value.has_items()) {
    const bool is_tuple = value.is(Kind::tuple);
    out << (is_tuple ? "(" : "[");
    for (const Value& item : value.items()) write_repr(out << std::exchange(separator, ", "), item);
    out << (!is_tuple ? "]" : value.length() == 1 ? ",)" : ")");
  } else if (value.is(Kind::object)) {
    out << "<" << value.type_name() << ">";
  } else {
    out << value.type_name();
  }
}

class JsonPrinter {
 public:
  explicit JsonPrinter(const JsonStyle& style) : style_(style) {}

  MarkedText take() { return out_.take(); }

  void write(const Value& value, size_t level) {
    if (value.is_text()) return write_string(value);
    if (value.is(Kind::dict)) return write_object(value.entries(), level);
    if (value.is_array()) return write_array(value.items(), level);
    out_ << scalar_text(value);
  }

 private:
  static std::string scalar_text(const Value& value) {
    if (value.is(Kind::none)) return "null";
    if (value.is(Kind::boolean)) return value.truthy() ? "true" : "false";
    if (!value.is_number()) value.fail_as_not("something that JSON can hold");
    if (std::isinf(value.real())) return value.real() > 0 ? "Infinity" : "-Infinity";
    return std::isnan(value.real()) ? "NaN" : number_text(value);
  }

  void write_array(const Items& items, size_t level) {
    out_ << "[";
    for (const Value& item : items) {
      if (&item != &items.front()) out_ << style_.after_item;
      start_line(level + 1);
      write(item, level + 1);
    }
    if (!items.empty()) start_line(level);
    out_ << "]";
  }

  void write_object(Entries entries, size_t level) {
    if (style_.sort_keys) std::ranges::stable_sort(entries, less, &Entries::value_type::first);
    out_ << "{";
    for (const auto& [key, item] : entries) {
      if (&key != &entries.front().first) out_ << style_.after_item;
      start_line(level + 1);
      write_string(key.is_text() ? key : Value(scalar_text(key)));
      out_ << style_.after_key;
      write(item, level + 1);
    }
    if (!entries.empty()) start_line(level);
    out_ << "}";
  }

  void start_line(size_t level) {
    if (style_.indent) (out_ << "\n").repeat(*style_.indent, level);
  }

  void write_string(const Value& string) {
    std::string_view text = string.text();
    const auto is_plain = [&](unsigned char byte) {
      return byte >= ' ' && byte != '"' && byte != '\\' && (byte < 0x7F || !style_.ascii_only);
    };
    Budget::spend(text.size() / 16);
    out_ << "\"";
    out_.set_origin(string.origin());
    while (!text.empty()) {
      const size_t plain = std::ranges::find_if_not(text, is_plain) - text.begin();
      out_ << text.substr(0, plain);
      text.remove_prefix(plain);
      if (!text.empty()) write_escape(take_code(text));
    }
    out_.set_origin(Author::chat_template);
    out_ << "\"";
  }

  void write_escape(std::uint32_t code) {
    if (write_short_escape(out_, code)) return;
    if (code == '"' || code == '\b' || code == '\f') {
      out_ << (code == '"' ? "\\\"" : code == '\b' ? "\\b" : "\\f");
    } else if (code <= 0xFFFF) {
      out_ << fmt::format("\\u{:04x}", code);
    } else {
      write_escape(0xD800 + ((code - 0x10000) >> 10));
      write_escape(0xDC00 + (code & 0x3FF));
    }
  }

  const JsonStyle& style_;
  Writer out_;
};

bool take_prefix(std::string_view& text, char wanted) {
  if (!text.starts_with(wanted)) return false;
  text.remove_prefix(1);
  return true;
}

int take_count(std::string_view& text) {
  std::uint8_t count = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), count);
  if (error == std::errc::result_out_of_range) fail("a format asks for more than 255 places");
  text.remove_prefix(end - text.data());
  return count;
}

// Reads one conversion, such as "05.2f", from the start of `format`.
Value convert(std::string_view& format, const Value& value) {
  const bool to_left = take_prefix(format, '-');
  const bool with_zeros = take_prefix(format, '0') && !to_left;
  const int width = take_count(format);
  const int precision = take_prefix(format, '.') ? take_count(format) : -1;
  const std::string_view type = format.empty() ? format : take_character(format);
  const std::string layout = with_zeros ? "0" : to_left ? "<" : ">";
  const std::string sized = "{:" + layout + std::to_string(std::max(width, 1));
  if (type == "f" || type == "e" || type == "g") {
    const std::string pattern =
        fmt::format("{}.{}{}}}", sized, precision < 0 ? 6 : precision, type);
    return fmt::format(fmt::runtime(pattern), value.real());
  }
  if (precision < 0 && (type == "d" || type == "i" || type == "x")) {
    return fmt::format(fmt::runtime(sized + (type == "x" ? "x}" : "}")), truncate(value));
  }
  if (precision >= 0 || (type != "s" && type != "r")) fail("unsupported conversion in a format");
  Writer converted;
  type == "s" ? print(converted, value) : write_repr(converted, value);
  const Value text = converted.take();
  const std::string padding(std::max<std::int64_t>(0, width - text.length()), ' ');
  Writer out;
  return (out << (to_left ? "" : padding) << text.marked() << (to_left ? padding : "")).take();
}

}  // namespace

void print(Writer& out, const Value& value) {
  if (value.is_text()) {
    out << value.marked();
  } else if (!value.is(Kind::undefined)) {
    write_repr(out, value);
  }
}

Value to_string(const Value& value) {
  if (value.is(Kind::string)) return value;
  Writer out;
  print(out, value);
  return out.take();
}

MarkedText to_json(const Value& value, const JsonStyle& style) {
  JsonPrinter writer(style);
  writer.write(value, 0);
  return writer.take();
}

MarkedText percent_format(const MarkedText& pattern, const Value& values) {
  std::string_view format = pattern.text();
  const Items items = values.is(Kind::tuple) ? values.items() : Items{values};
  Writer out;
  size_t used = 0;
  for (size_t at = 0; (at = format.find('%')) != std::string_view::npos;) {
    out.write(pattern, format.substr(0, at));
    format.remove_prefix(at + 1);
    if (take_prefix(format, '%')) {
      out << "%";
    } else {
      if (used == items.size()) fail("a format has more conversions than values");
      out << convert(format, items[used++]).marked();
    }
  }
  if (used != items.size()) fail("a format has more values than conversions");
  return out.write(pattern, format).take();
}

}  // namespace plait::text::jinja
