#include "text/jinja/strings.h"

#include <utf8proc.h>

#include <algorithm>

#include "base/error.h"
#include "base/utf8.h"

namespace plait::text::jinja {
namespace {

constexpr size_t kNowhere = std::string_view::npos;

utf8proc_category_t category(char32_t code) {
  return utf8proc_category(static_cast<utf8proc_int32_t>(code));
}

std::string_view last_character(std::string_view text) {
  size_t start = text.size() - 1;
  while (start > 0 && text.size() - start < 4 && (text[start] & 0xC0) == 0x80) --start;
  return text.substr(start);
}

bool is_among(std::string_view character, const Value& characters) {
  if (characters.is(Kind::none)) return is_space(take_code(character));
  return find_first(characters.text(), character) != kNowhere;
}

bool matches_at(std::string_view text, size_t at, std::string_view part) {
  if (!part.empty() && text[at] != part[0]) return false;
  Budget::spend_on_bytes(part.size());
  return text.substr(at, part.size()) == part;
}

bool ends_line(char32_t code) {
  return (code >= '\n' && code <= '\r') || (code >= 0x1C && code <= 0x1E) || code == 0x85 ||
         code == 0x2028 || code == 0x2029;
}

std::string map_codes(std::string_view text, utf8proc_int32_t (*map)(utf8proc_int32_t)) {
  std::string result;
  while (!text.empty()) utf8::append(result, map(static_cast<utf8proc_int32_t>(take_code(text))));
  return result;
}

std::string mirrored(std::string_view text) {
  std::string result(text.size(), '\0');
  while (!text.empty()) {
    const std::string_view character = take_character(text);
    character.copy(&result[text.size()], character.size());
  }
  return result;
}

// `to_part` turns a view into the text into an item of the result.
Items split_with(std::string_view text, const Value& separator, std::int64_t limit,
                 const auto& to_part) {
  Items parts;
  if (separator.is(Kind::none)) {
    for (text = strip_left(text); !text.empty() && std::ssize(parts) != limit;) {
      std::string_view after = text;
      for (auto rest = text; !rest.empty() && !is_space(take_code(rest));) after = rest;
      parts.push_back(to_part(text.substr(0, text.size() - after.size())));
      text = strip_left(after);
    }
    if (text.empty()) return parts;
  } else {
    const std::string& mark = separator.text();
    if (mark.empty()) fail("cannot split on an empty separator");
    for (size_t at = 0; std::ssize(parts) != limit && (at = find_first(text, mark)) != kNowhere;) {
      parts.push_back(to_part(text.substr(0, at)));
      text.remove_prefix(at + mark.size());
    }
  }
  parts.push_back(to_part(text));
  return parts;
}

}  // namespace

bool is_space(char32_t code) {
  return code == '\t' || code == 0x1F || ends_line(code) || category(code) == UTF8PROC_CATEGORY_ZS;
}

bool is_letter(char32_t code) {
  return category(code) >= UTF8PROC_CATEGORY_LU && category(code) <= UTF8PROC_CATEGORY_LO;
}

bool is_cased(char32_t code) {
  return category(code) >= UTF8PROC_CATEGORY_LU && category(code) <= UTF8PROC_CATEGORY_LT;
}

bool is_digit(char32_t code) { return category(code) == UTF8PROC_CATEGORY_ND; }

bool is_printable(char32_t code) {
  // Separators and control characters are the categories from ZS on.
  return code == ' ' ||
         (category(code) != UTF8PROC_CATEGORY_CN && category(code) < UTF8PROC_CATEGORY_ZS);
}

bool has_only(std::string_view text, bool (*belongs)(char32_t)) {
  if (text.empty()) return false;
  while (!text.empty()) {
    if (!belongs(take_code(text))) return false;
  }
  return true;
}

char32_t take_code(std::string_view& text) {
  Budget::spend();
  const utf8::Character character = utf8::first_character(text);
  text.remove_prefix(character.bytes);
  return character.code;
}

std::string_view take_character(std::string_view& text) {
  const std::string_view before = text;
  take_code(text);
  return before.substr(0, before.size() - text.size());
}

std::int64_t count_characters(std::string_view text) {
  Budget::spend(text.size() / 16);
  return std::ranges::count_if(text, [](char byte) { return (byte & 0xC0) != 0x80; });
}

std::string excerpt(std::string_view text) {
  constexpr size_t kMaxBytes = 600;
  return utf8::repair(text.substr(0, kMaxBytes)) + (text.size() > kMaxBytes ? "..." : "");
}

size_t find_first(std::string_view text, std::string_view part, size_t from) {
  size_t at = from;
  while (at + part.size() <= text.size() && !matches_at(text, at, part)) ++at;
  Budget::spend((at - from) / 16);
  return at + part.size() <= text.size() ? at : kNowhere;
}

size_t find_last(std::string_view text, std::string_view part) {
  size_t end = text.size();
  while (end >= part.size() && !matches_at(text, end - part.size(), part)) --end;
  Budget::spend((text.size() - end) / 16);
  return end >= part.size() ? end - part.size() : kNowhere;
}

std::string_view strip_left(std::string_view text, const Value& characters) {
  for (auto rest = text; !rest.empty() && is_among(take_character(rest), characters);) text = rest;
  return text;
}

std::string_view strip_right(std::string_view text, const Value& characters) {
  while (!text.empty() && is_among(last_character(text), characters)) {
    text.remove_suffix(last_character(text).size());
  }
  return text;
}

std::string_view strip(std::string_view text, const Value& characters) {
  return strip_right(strip_left(text, characters), characters);
}

Items split(const Value& whole, const Value& separator, std::int64_t limit) {
  return split_with(whole.text(), separator, limit,
                    [&](std::string_view view) { return whole.part(view); });
}

// Splits the text's mirror image, and takes each part from the matching place in the text.
Items split_from_right(const Value& whole, const Value& separator, std::int64_t limit) {
  const std::string_view text = whole.text();
  const std::string image = mirrored(text);
  const Value mark = separator.is(Kind::none) ? separator : Value(mirrored(separator.text()));
  Items parts = split_with(image, mark, limit, [&](std::string_view view) {
    const size_t end = text.size() - (view.data() - image.data());
    return whole.part(text.substr(end - view.size(), view.size()));
  });
  std::ranges::reverse(parts);
  return parts;
}

Items split_lines(const Value& whole, bool keep_ends) {
  Items lines;
  std::string_view text = whole.text();
  for (std::string_view rest = text; !rest.empty();) {
    const size_t length = text.size() - rest.size();
    const char32_t code = take_code(rest);
    if (!ends_line(code)) continue;
    if (code == '\r' && rest.starts_with('\n')) rest.remove_prefix(1);
    lines.push_back(whole.part(text.substr(0, keep_ends ? text.size() - rest.size() : length)));
    text = rest;
  }
  if (!text.empty()) lines.push_back(whole.part(text));
  return lines;
}

MarkedText replace(const MarkedText& whole, std::string_view old_part, const MarkedText& new_part,
                   std::int64_t limit) {
  Writer out;
  std::string_view text = whole.text();
  for (std::int64_t done = 0; done != limit; ++done) {
    const size_t at = find_first(text, old_part);
    if (at == kNowhere) break;
    out.write(whole, text.substr(0, at)) << new_part;
    text.remove_prefix(at + old_part.size());
    if (text.empty()) break;
    if (old_part.empty()) out.write(whole, take_character(text));
  }
  return out.write(whole, text).take();
}

std::string replace(std::string_view text, std::string_view old_part, std::string_view new_part,
                    std::int64_t limit) {
  return replace(MarkedText(std::string(text)), old_part, MarkedText(std::string(new_part)), limit)
      .text();
}

std::string upper(std::string_view text) {
  return map_codes(replace(text, "ß", "SS", -1), utf8proc_toupper);
}

std::string lower(std::string_view text) { return map_codes(text, utf8proc_tolower); }

bool is_upper(std::string_view text) { return upper(text) == text && lower(text) != text; }

bool is_lower(std::string_view text) { return lower(text) == text && upper(text) != text; }

std::string capitalize(std::string_view text) {
  if (text.empty()) return {};
  if (text.starts_with("ß")) return "Ss" + lower(text.substr(2));
  const std::string first = map_codes(take_character(text), utf8proc_totitle);
  return first + lower(text);
}

std::string title(std::string_view text, bool (*in_word)(char32_t),
                  std::string (*initial)(std::string_view)) {
  std::string result;
  for (bool inside = false; !text.empty();) {
    std::string_view character = take_character(text);
    result += inside ? lower(character) : initial(character);
    inside = in_word(take_code(character));
  }
  return result;
}

MarkedText escape_html(const MarkedText& text) {
  MarkedText result = text;
  const Origin origin = text.origin_of(text.text());
  for (const auto& [sign, entity] :
       {std::pair{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"'", "&#39;"}, {"\"", "&#34;"}}) {
    result = replace(result, sign, MarkedText(entity, origin), -1);
  }
  return result;
}

}  // namespace plait::text::jinja
