// UTF-8, one character at a time.
#pragma once
#include <string>
#include <string_view>

namespace plait::utf8 {

inline constexpr char32_t kReplacement = 0xFFFD;

struct Character {
  enum class Status { valid, invalid, truncated };  // Truncated: more bytes could complete it.

  char32_t code;  // kReplacement unless valid.
  int bytes;      // If not valid, the longest prefix that could have begun a character, or 1.
  Status status;
};

Character first_character(std::string_view text);  // `text` must not be empty.
Character last_character(std::string_view text);   // `text` must be valid, and not empty.

// Surrogates and values past U+10FFFF become U+FFFD.
void append(std::string& text, char32_t code);

// Puts U+FFFD for each ill-formed run, as Python and Rust do.
std::string repair(std::string_view text);

}  // namespace plait::utf8
