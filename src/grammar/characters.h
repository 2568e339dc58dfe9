// Sets of Unicode characters. No set contains a surrogate.
#pragma once
#include <compare>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

namespace plait::grammar {

inline constexpr char32_t kLastCharacter = 0x10FFFF;

struct CharacterRange {
  char32_t first;
  char32_t last;

  auto operator<=>(const CharacterRange&) const = default;
};

class CharacterSet {
 public:
  CharacterSet() = default;
  CharacterSet(std::initializer_list<CharacterRange> ranges)
      : CharacterSet(std::vector<CharacterRange>(ranges)) {}
  explicit CharacterSet(std::vector<CharacterRange> ranges);  // They may be unsorted, and overlap.
  static CharacterSet of(std::string_view characters);
  static CharacterSet all() { return {{0, kLastCharacter}}; }

  const std::vector<CharacterRange>& ranges() const { return ranges_; }
  bool empty() const { return ranges_.empty(); }
  bool contains(char32_t character) const;
  bool contains(const CharacterSet& other) const;

  CharacterSet operator~() const;
  CharacterSet operator|(const CharacterSet& other) const;
  CharacterSet operator&(const CharacterSet& other) const { return ~(~*this | ~other); }

 private:
  const CharacterRange* range_with(char32_t character) const;

  std::vector<CharacterRange> ranges_;  // They are sorted, and do not touch.
};

std::u32string to_characters(std::string_view text);  // Throws an Error if it is not UTF-8.
std::string to_utf8(std::u32string_view characters);

}  // namespace plait::grammar
