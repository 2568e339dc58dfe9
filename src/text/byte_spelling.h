// The two ways that vocabularies write raw bytes as text.
#pragma once
#include <optional>
#include <string>
#include <string_view>

namespace plait::text {

// Byte-level vocabularies give each byte a visible character: a space is "Ġ".
void spell_bytes(std::string_view bytes, std::string& out);
std::optional<std::string> unspell_bytes(std::string_view spelling);  // Fails on other characters.

// SentencePiece-style vocabularies have a token for each byte: a line feed is "<0x0A>".
std::string byte_token(unsigned char byte);
std::optional<char> parse_byte_token(std::string_view spelling);

}  // namespace plait::text
