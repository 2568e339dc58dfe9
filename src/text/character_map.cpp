#include "text/character_map.h"

#include <utf8proc.h>

#include <cstring>

#include "base/error.h"
#include "base/utf8.h"

namespace plait::text {
namespace {

// The Pipeline allows a text to grow this many times. NFKC's longest replacement has 33 bytes.
constexpr std::size_t kMaxReplacementBytes = 64;

struct TrieUnit {
  std::uint32_t label() const { return bits & 0x800000FF; }
  bool has_leaf() const { return (bits & 0x100) != 0; }
  std::uint32_t offset() const { return bits >> 10 << ((bits & 0x200) != 0 ? 8 : 0); }
  std::uint32_t value() const { return bits & 0x7FFFFFFF; }

  std::uint32_t bits;
};

}  // namespace

CharacterMap::CharacterMap(std::string_view bytes) {
  std::uint32_t trie_bytes = 0;
  if (bytes.size() >= sizeof trie_bytes) {
    std::memcpy(&trie_bytes, bytes.data(), sizeof trie_bytes);
    bytes.remove_prefix(sizeof trie_bytes);
  }
  if (trie_bytes == 0 || trie_bytes % 4 != 0 || trie_bytes > bytes.size() ||
      !utf8::is_valid(bytes.substr(trie_bytes))) {
    fail("its precompiled_charsmap is damaged; download it again");
  }
  units_.resize(trie_bytes / 4);
  std::memcpy(units_.data(), bytes.data(), trie_bytes);
  replacements_ = bytes.substr(trie_bytes);
  for (std::size_t start = 0; start < replacements_.size();) {
    const std::size_t length = std::strlen(&replacements_[start]);
    if (length > kMaxReplacementBytes) {
      fail("its precompiled_charsmap has a replacement of over {} bytes", kMaxReplacementBytes);
    }
    start += length + 1;
  }
}

// A path that leaves the array, or a value that starts no replacement, counts as no match.
std::optional<std::string_view> CharacterMap::find_shortest_prefix(std::string_view text) const {
  std::size_t node = TrieUnit{units_[0]}.offset();
  for (const char each : text) {
    const auto byte = static_cast<unsigned char>(each);
    node ^= byte;
    if (byte == 0 || node >= units_.size()) break;
    const TrieUnit unit{units_[node]};
    if (unit.label() != byte) break;
    node ^= unit.offset();
    if (!unit.has_leaf()) continue;
    if (node >= units_.size()) break;
    const std::size_t start = TrieUnit{units_[node]}.value();
    if (start >= replacements_.size() || (replacements_[start] & 0xC0) == 0x80) break;
    return std::string_view(&replacements_[start]);
  }
  return std::nullopt;
}

// SentencePiece takes the longest rule at each place. Models were trained with the package's way
// instead, in which the rule for a short grapheme's start replaces all of it.
void CharacterMap::apply_to_grapheme(std::string_view grapheme, std::string& out) const {
  constexpr std::size_t kLongGraphemeBytes = 6;
  if (grapheme.size() < kLongGraphemeBytes) {
    if (const auto replacement = find_shortest_prefix(grapheme)) {
      out += *replacement;
      return;
    }
  }
  while (!grapheme.empty()) {
    const std::string_view character = grapheme.substr(0, utf8::first_character(grapheme).bytes);
    out += find_shortest_prefix(character).value_or(character);
    grapheme.remove_prefix(character.size());
  }
}

void CharacterMap::apply(std::string_view text, std::string& out) const {
  std::size_t start = 0;
  utf8proc_int32_t previous = 0;
  utf8proc_int32_t state = 0;
  for (std::size_t at = 0; at < text.size();) {
    const utf8::Character character = utf8::first_character(text.substr(at));
    const auto code = static_cast<utf8proc_int32_t>(character.code);
    if (at > 0 && utf8proc_grapheme_break_stateful(previous, code, &state)) {
      apply_to_grapheme(text.substr(start, at - start), out);
      start = at;
    }
    previous = code;
    at += character.bytes;
  }
  apply_to_grapheme(text.substr(start), out);
}

}  // namespace plait::text
