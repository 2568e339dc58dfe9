#include "grammar/scanner.h"

#include <algorithm>

#include "base/error.h"
#include "base/units.h"
#include "text/unicode_properties.h"

namespace plait::grammar {
namespace {

constexpr int kMaxCount = 1'000'000;
constexpr int kMaxProperties = 256;
constexpr std::u32string_view kDecimalDigits = U"0123456789";

bool is_alphanumeric(char32_t character) {
  return (character >= '0' && character <= '9') || (character >= 'A' && character <= 'Z') ||
         (character >= 'a' && character <= 'z');
}

// Only ASCII letters count as having a case.
CharacterSet in_both_cases(const CharacterSet& set) {
  std::vector<CharacterRange> ranges = set.ranges();
  for (char32_t upper = 'A', lower = 'a'; upper <= 'Z'; ++upper, ++lower) {
    if (set.contains(upper)) ranges.push_back({lower, lower});
    if (set.contains(lower)) ranges.push_back({upper, upper});
  }
  return CharacterSet(std::move(ranges));
}

}  // namespace

bool Scanner::at_one_of(std::u32string_view characters) const {
  return !done() && characters.find(text_[position_]) != std::u32string_view::npos;
}

bool Scanner::skip(std::u32string_view expected) {
  if (!std::u32string_view(text_).substr(position_).starts_with(expected)) return false;
  position_ += expected.size();
  return true;
}

char32_t Scanner::take() {
  if (done()) fail("it ends too soon");
  return text_[position_++];
}

std::optional<int> Scanner::take_number() {
  if (!at_one_of(kDecimalDigits)) return std::nullopt;
  int number = 0;
  while (at_one_of(kDecimalDigits)) {
    number = 10 * number + static_cast<int>(take() - '0');
    if (number > kMaxCount) fail(fmt::format("a count is over {}", format_count(kMaxCount)));
  }
  return number;
}

std::optional<Counts> Scanner::take_quantifier() {
  if (skip(U"*")) return Counts{0, kUnbounded};
  if (skip(U"+")) return Counts{1, kUnbounded};
  if (skip(U"?")) return Counts{0, 1};
  const size_t start = position_;
  if (!skip(U"{")) return std::nullopt;
  const std::optional<int> min = take_number();
  std::optional<int> max = min;
  if (skip(U",")) {
    while (skip(U" ")) continue;
    max = take_number();
  }
  if ((!min && !max) || !skip(U"}")) {
    position_ = start;
    return std::nullopt;
  }
  const Counts counts{min.value_or(0), max.value_or(kUnbounded)};
  if (counts.min > counts.max) fail("the counts are in the wrong order");
  return counts;
}

char32_t Scanner::take_hex(int digits) {
  constexpr std::u32string_view kHex = U"0123456789abcdefABCDEF";
  const bool is_braced = skip(U"{");
  char32_t code = 0;
  for (int count = 0; is_braced ? count == 0 || !skip(U"}") : count < digits; ++count) {
    if (!at_one_of(kHex)) fail("a hexadecimal digit is missing");
    const auto place = static_cast<char32_t>(kHex.find(take()));
    code = 16 * code + (place < 16 ? place : place - 6);
    if (code > kLastCharacter) fail("there is no such character");
  }
  return code;
}

// Reads what follows \u. A character past U+FFFF may be written as a surrogate pair.
char32_t Scanner::take_code() {
  const char32_t high = take_hex(4);
  const size_t after = position_;
  if (high >= 0xD800 && high < 0xDC00 && skip(U"\\u")) {
    const char32_t low = take_hex(4);
    if (low >= 0xDC00 && low < 0xE000) return 0x10000 + ((high - 0xD800) << 10) + (low - 0xDC00);
  }
  position_ = after;
  return high;
}

char32_t Scanner::take_character() {
  if (!skip(U"\\")) return take();
  const char32_t letter = take();
  if (!is_alphanumeric(letter)) return letter;
  if (letter == 'x') return take_hex(2);
  if (letter == 'u') return take_code();
  if (letter == 'U') return take_hex(8);
  if (letter == '0' && !at_one_of(kDecimalDigits)) return 0;
  const size_t place = std::u32string_view(U"tnvfr").find(letter);
  if (place != std::u32string_view::npos) return static_cast<char32_t>('\t' + place);
  position_ -= 2;
  fail(fmt::format("\\{} is not supported", static_cast<char>(letter)));
}

std::optional<CharacterSet> Scanner::take_shorthand() {
  static const CharacterSet digits = {{'0', '9'}};
  static const CharacterSet word = {{'0', '9'}, {'A', 'Z'}, {'_', '_'}, {'a', 'z'}};
  static const CharacterSet spaces =
      CharacterSet{{'\t', '\r'}, {0x2000, 0x200A}} |
      CharacterSet::of(" \u00A0\u1680\u2028\u2029\u202F\u205F\u3000\uFEFF");
  if (skip(U"\\d")) return digits;
  if (skip(U"\\D")) return ~digits;
  if (skip(U"\\w")) return word;
  if (skip(U"\\W")) return ~word;
  if (skip(U"\\s")) return spaces;
  if (skip(U"\\S")) return ~spaces;
  if (skip(U"\\p")) return take_property();
  if (skip(U"\\P")) return ~take_property();
  return std::nullopt;
}

CharacterSet Scanner::take_property() {
  if (++properties_ > kMaxProperties) fail(fmt::format("there are over {} of \\p", kMaxProperties));
  std::u32string name;
  if (!skip(U"{")) {
    name += take();
  } else {
    while (!skip(U"}")) name += take();
  }
  std::vector<CharacterRange> ranges;
  for (const auto& [first, last] : text::ranges_with_property(to_utf8(name))) {
    ranges.push_back({first, last});
  }
  if (ranges.empty()) fail("\\p takes only general categories, such as L or Nd");
  return CharacterSet(std::move(ranges));
}

// JavaScript would read these as a list of letters, which nobody means.
std::optional<CharacterSet> Scanner::take_posix_class() {
  constexpr std::pair<std::u32string_view, std::string_view> kClasses[] = {
      {U"[:alnum:]", "[a-zA-Z0-9]"}, {U"[:alpha:]", "[a-zA-Z]"},
      {U"[:digit:]", "[0-9]"},       {U"[:lower:]", "[a-z]"},
      {U"[:upper:]", "[A-Z]"},       {U"[:xdigit:]", "[a-fA-F0-9]"},
      {U"[:space:]", "[ \t-\r]"},    {U"[:blank:]", "[ \t]"},
      {U"[:print:]", "[ -~]"},       {U"[:graph:]", "[!-~]"},
      {U"[:word:]", "\\w"},          {U"[:punct:]", "[!-/:-@[-`{-~]"},
      {U"[:ascii:]", "[\\0-\x7F]"},  {U"[:cntrl:]", "[\\0-\x1F\x7F]"}};
  if (!at_one_of(U"[")) return std::nullopt;
  for (const auto& [name, members] : kClasses) {
    if (skip(name)) return Scanner(members).take_set();
  }
  return std::nullopt;
}

CharacterSet Scanner::take_class(bool ignores_case) {
  const bool is_negated = skip(U"^");
  // Some dialects take this bracket for a member, and others for the end.
  if (at_one_of(U"]") && (!is_negated || text_[position_ + 1] == ']')) {
    fail("a ] that opens a class needs a backslash");
  }
  std::vector<CharacterRange> ranges;
  while (!skip(U"]")) {
    std::optional<CharacterSet> shorthand = take_posix_class();
    if (!shorthand) shorthand = take_shorthand();
    if (shorthand) {
      ranges.insert(ranges.end(), shorthand->ranges().begin(), shorthand->ranges().end());
      continue;
    }
    const char32_t first = take_character();
    const size_t after = position_;
    const bool is_range = skip(U"-") && !at_one_of(U"]") && !take_shorthand();
    if (!is_range) position_ = after;
    ranges.push_back({first, is_range ? take_character() : first});
    if (ranges.back().last < first) fail("a range runs backwards");
  }
  CharacterSet members(std::move(ranges));
  if (ignores_case) members = in_both_cases(members);
  return is_negated ? ~members : members;
}

CharacterSet Scanner::take_set(bool ignores_case) {
  if (skip(U"[")) return take_class(ignores_case);
  if (auto shorthand = take_shorthand()) return std::move(*shorthand);
  const char32_t character = take_character();
  const CharacterSet alone = {{character, character}};
  return ignores_case ? in_both_cases(alone) : alone;
}

void Scanner::fail(std::string_view problem) const {
  const auto before = std::u32string_view(text_).substr(0, position_);
  const size_t column = position_ - before.rfind('\n');  // On line 1, npos acts as -1.
  if (text_.find('\n') == std::u32string::npos)
    plait::fail("At character {}, {}.", column, problem);
  plait::fail("At line {}, column {}, {}.", 1 + std::ranges::count(before, U'\n'), column, problem);
}

}  // namespace plait::grammar
