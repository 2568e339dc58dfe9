// These are ICU's macros, which need no linking. Unlike utfcpp and utf8proc, they cut ill-formed
// text where Python and Rust do, so the count of U+FFFD matches that of the reference tokenizers.
#include "base/utf8.h"

#include <unicode/utf16.h>
#include <unicode/utf8.h>

#include <algorithm>
#include <array>
#include <cstdint>

namespace plait::utf8 {

// NOLINTBEGIN: the checks would judge the bodies of the macros.
Character first_character(std::string_view text) {
  using Status = Character::Status;
  const int size = static_cast<int>(std::min<std::size_t>(text.size(), U8_MAX_LENGTH));
  int bytes = 0;
  UChar32 code = 0;
  U8_NEXT(text.data(), bytes, size, code);
  if (code >= 0) return {static_cast<char32_t>(code), bytes, Status::valid};
  const bool is_truncated = bytes == size && U8_IS_LEAD(text[0]);
  return {kReplacement, bytes, is_truncated ? Status::truncated : Status::invalid};
}

Character last_character(std::string_view text) {
  std::size_t at = text.size();
  U8_BACK_1_UNSAFE(text, at);
  return first_character(text.substr(at));
}

void append(std::string& text, char32_t code) {
  if (code > 0x10FFFF || U_IS_SURROGATE(code)) code = kReplacement;
  std::array<char, U8_MAX_LENGTH> bytes{};
  std::size_t size = 0;
  U8_APPEND_UNSAFE(bytes, size, code);
  text.append(bytes.data(), size);
}

std::string from_utf16(std::string_view bytes, std::endian order) {
  std::u16string units(bytes.size() / 2, 0);
  std::copy_n(bytes.data(), 2 * units.size(), reinterpret_cast<char*>(units.data()));
  if (order != std::endian::native) {
    for (char16_t& unit : units) unit = std::rotl<std::uint16_t>(unit, 8);
  }
  std::string text;
  for (std::size_t at = 0; at < units.size();) {
    UChar32 code = 0;
    U16_NEXT(units, at, units.size(), code);
    append(text, code);
  }
  return text;
}
// NOLINTEND

std::size_t find_invalid(std::string_view text) {
  for (std::size_t at = 0; at < text.size();) {
    const Character character = first_character(text.substr(at));
    if (character.status != Character::Status::valid) return at;
    at += character.bytes;
  }
  return std::string_view::npos;
}

std::string repair(std::string_view text) {
  std::string repaired;
  repaired.reserve(text.size());
  for (std::size_t at = 0; (at = find_invalid(text)) != std::string_view::npos;) {
    append(repaired.append(text.substr(0, at)), kReplacement);
    text.remove_prefix(at + first_character(text.substr(at)).bytes);
  }
  repaired += text;
  return repaired;
}

}  // namespace plait::utf8
