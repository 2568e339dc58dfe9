// UTF-8, one character at a time, and its conversion from UTF-16.
#pragma once
#include <bit>
#include <string>
#include <string_view>

namespace plait::utf8 {

inline constexpr char32_t kReplacement = 0xFFFD;

struct Character {
  enum class Status { valid, invalid, truncated };  // More bytes could complete a truncated one.

  char32_t code;  // This is kReplacement unless the character is valid.
  int bytes;      // An ill-formed character takes Unicode's "maximal subpart", of at least a byte.
  Status status;
};

Character first_character(std::string_view text);  // `text` must not be empty.
Character last_character(std::string_view text);   // `text` must be valid, and not empty.

// Surrogates and values past U+10FFFF become U+FFFD.
void append(std::string& text, char32_t code);

// Returns the offset of the first ill-formed character, or npos.
std::size_t find_invalid(std::string_view text);
inline bool is_valid(std::string_view text) { return find_invalid(text) == std::string_view::npos; }

// Replaces each ill-formed character with U+FFFD, as Python and Rust do.
std::string repair(std::string_view text);

// A lone surrogate becomes U+FFFD, and an odd byte at the end is dropped.
std::string from_utf16(std::string_view bytes, std::endian order);

}  // namespace plait::utf8
