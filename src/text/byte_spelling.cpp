#include "text/byte_spelling.h"

#include <fmt/core.h>

#include <array>
#include <charconv>

#include "base/utf8.h"

namespace plait::text {
namespace {

// Bytes that are visible in Latin-1 stand for themselves. The other 68 follow from U+0100.
constexpr auto kCharacterOfByte = [] {
  std::array<char32_t, 256> characters{};
  char32_t spare = 0x100;
  for (char32_t byte = 0; byte < 256; ++byte) {
    const bool visible = (byte > 0x20 && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
    characters[byte] = visible ? byte : spare++;
  }
  return characters;
}();

constexpr auto kByteOfCharacter = [] {
  std::array<int, 0x100 + 68> bytes{};
  bytes.fill(-1);
  for (int byte = 0; byte < 256; ++byte) bytes[kCharacterOfByte[byte]] = byte;
  return bytes;
}();

}  // namespace

void spell_bytes(std::string_view bytes, std::string& out) {
  for (const unsigned char byte : bytes) utf8::append(out, kCharacterOfByte[byte]);
}

std::optional<std::string> unspell_bytes(std::string_view spelling) {
  std::string bytes;
  while (!spelling.empty()) {
    const utf8::Character character = utf8::first_character(spelling);
    if (character.code >= kByteOfCharacter.size() || kByteOfCharacter[character.code] < 0) {
      return std::nullopt;
    }
    bytes += static_cast<char>(kByteOfCharacter[character.code]);
    spelling.remove_prefix(character.bytes);
  }
  return bytes;
}

std::string byte_token(unsigned char byte) { return fmt::format("<0x{:02X}>", byte); }

std::optional<char> parse_byte_token(std::string_view spelling) {
  if (spelling.size() != 6 || !spelling.starts_with("<0x") || !spelling.ends_with('>')) {
    return std::nullopt;
  }
  unsigned char byte = 0;
  const char* end = &spelling.back();
  if (std::from_chars(end - 2, end, byte, 16).ptr != end) return std::nullopt;
  return static_cast<char>(byte);
}

}  // namespace plait::text
