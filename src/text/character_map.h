// SentencePiece's precompiled normalization rules: a double-array trie, in the layout of the
// darts-clone library, from runs of characters to their replacements.
#pragma once
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace plait::text {

class CharacterMap {
 public:
  explicit CharacterMap(std::string_view bytes);  // Its Error is a clause.

  // Appends to `out` what the `tokenizers` package makes of the text, which must be valid UTF-8.
  void apply(std::string_view text, std::string& out) const;

  std::int64_t memory_bytes() const { return std::ssize(units_) * 4 + std::ssize(replacements_); }

 private:
  std::optional<std::string_view> find_shortest_prefix(std::string_view text) const;
  void apply_to_grapheme(std::string_view grapheme, std::string& out) const;

  std::vector<std::uint32_t> units_;
  std::string replacements_;  // Each ends with a zero byte.
};

}  // namespace plait::text
