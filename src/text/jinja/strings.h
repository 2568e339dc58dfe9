// Python's string operations, on UTF-8.
#pragma once
#include <cstdint>
#include <string>
#include <string_view>

#include "text/jinja/value.h"

namespace plait::text::jinja {

bool is_space(char32_t code);
bool is_letter(char32_t code);
bool is_digit(char32_t code);
bool is_printable(char32_t code);
bool has_only(std::string_view text, bool (*belongs)(char32_t));  // An empty text fails.

// These two remove the first character of `text`, which must have one, and return it.
std::string_view take_character(std::string_view& text);
char32_t take_code(std::string_view& text);

std::int64_t count_characters(std::string_view text);
std::string excerpt(std::string_view text);  // Shortens a text for an error message.

// These return a byte offset or npos, and charge the budget for their quadratic worst case.
size_t find_first(std::string_view text, std::string_view part, size_t from = 0);
size_t find_last(std::string_view text, std::string_view part);

// `characters` is a string of those to remove, or none for white space.
std::string_view strip_left(std::string_view text, const Value& characters = Value::none());
std::string_view strip_right(std::string_view text, const Value& characters = Value::none());
std::string_view strip(std::string_view text, const Value& characters = Value::none());

// `separator` is a string, or none for runs of white space. A negative limit means no limit.
Items split(const Value& whole, const Value& separator, std::int64_t limit);
Items split_from_right(const Value& whole, const Value& separator, std::int64_t limit);
Items split_lines(const Value& whole, bool keep_ends);
MarkedText replace(const MarkedText& whole, std::string_view old_part, const MarkedText& new_part,
                   std::int64_t limit);
std::string replace(std::string_view text, std::string_view old_part, std::string_view new_part,
                    std::int64_t limit);

std::string upper(std::string_view text);
std::string lower(std::string_view text);
bool is_upper(std::string_view text);
bool is_lower(std::string_view text);
std::string capitalize(std::string_view text);
bool is_cased(char32_t code);
// Passes the first of each run of characters that are `in_word` to `initial`, and lowers the rest.
std::string title(std::string_view text, bool (*in_word)(char32_t),
                  std::string (*initial)(std::string_view));

MarkedText escape_html(const MarkedText& text);

}  // namespace plait::text::jinja
