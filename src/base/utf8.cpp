#include "base/utf8.h"

namespace plait::utf8 {

Character first_character(std::string_view text) {
  using Status = Character::Status;
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0x80) return {lead, 1, Status::valid};
  if (lead < 0xC2 || lead > 0xF4) return {kReplacement, 1, Status::invalid};

  const int length = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
  // The second byte's range rules out overlong forms, surrogates and values past U+10FFFF.
  int least = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
  int most = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
  char32_t code = lead & (0x7F >> length);
  for (int at = 1; at < length; ++at) {
    if (at == static_cast<int>(text.size())) return {kReplacement, at, Status::truncated};
    const auto byte = static_cast<unsigned char>(text[at]);
    if (byte < least || byte > most) return {kReplacement, at, Status::invalid};
    code = code << 6 | (byte & 0x3F);
    least = 0x80;
    most = 0xBF;
  }
  return {code, length, Status::valid};
}

Character last_character(std::string_view text) {
  std::size_t at = text.size() - 1;
  while (at > 0 && (text[at] & 0xC0) == 0x80) --at;
  return first_character(text.substr(at));
}

void append(std::string& text, char32_t code) {
  if (code > 0x10FFFF || (code >= 0xD800 && code <= 0xDFFF)) code = kReplacement;
  if (code < 0x80) {
    text += static_cast<char>(code);
    return;
  }
  const int tail = code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  text += static_cast<char>(0xFF80 >> tail | code >> 6 * tail);
  for (int at = tail - 1; at >= 0; --at) text += static_cast<char>(0x80 | (code >> 6 * at & 0x3F));
}

std::string repair(std::string_view text) {
  std::string repaired;
  repaired.reserve(text.size());
  while (!text.empty()) {
    const Character character = first_character(text);
    append(repaired, character.code);
    text.remove_prefix(character.bytes);
  }
  return repaired;
}

}  // namespace plait::utf8
