#include "text/word_piece.h"

#include <algorithm>
#include <array>
#include <string>
#include <utility>

#include "base/error.h"

namespace plait::text {

WordPiece::WordPiece(WordPieceSpec spec, const Vocabulary& vocabulary)
    : spec_(std::move(spec)), vocabulary_(vocabulary) {
  for (TokenId id = 0; id < vocabulary.size(); ++id) {
    max_spelling_bytes_ = std::max(max_spelling_bytes_, vocabulary[id].size());
  }
  // Finding one subword takes time quadratic in the longest that a word could begin with.
  constexpr std::size_t kMaxSubwordBytes = 1024;
  if (std::min(max_spelling_bytes_, 4 * static_cast<std::size_t>(spec_.max_characters)) >
      kMaxSubwordBytes) {
    fail("The tokenizer has a WordPiece token of {} bytes, and the limit is {}.",
         max_spelling_bytes_, kMaxSubwordBytes);
  }
}

void WordPiece::encode(std::string_view word, const std::vector<bool>* barred,
                       std::vector<TokenId>& out) const {
  const auto starts_character = [](char byte) { return (byte & 0xC0) != 0x80; };
  const std::size_t before = out.size();
  if (std::ranges::count_if(word, starts_character) <= spec_.max_characters &&
      try_encode(word, barred, out)) {
    return;
  }
  out.resize(before);
  out.push_back(spec_.unknown);
}

// Spellings are whole characters, so a subword that ends inside one is never found.
bool WordPiece::try_encode(std::string_view word, const std::vector<bool>* barred,
                           std::vector<TokenId>& out) const {
  std::string spelling;
  while (!word.empty()) {
    const std::size_t marker_bytes = spelling.size();
    spelling += word.substr(0, max_spelling_bytes_);
    std::optional<TokenId> id;
    for (; spelling.size() > marker_bytes; spelling.pop_back()) {
      id = vocabulary_.find(spelling);
      if (id && barred != nullptr && (*barred)[*id]) id.reset();
      if (id) break;
    }
    if (!id) return false;
    out.push_back(*id);
    word.remove_prefix(spelling.size() - marker_bytes);
    spelling = spec_.continuation;
  }
  return true;
}

bool attaches_to_previous(std::string_view spelling) {
  constexpr std::array kStarts = {".", "?", "!", ",", "n't", "'m", "'s", "'ve", "'re"};
  return std::ranges::any_of(kStarts,
                             [&](const char* start) { return spelling.starts_with(start); });
}

}  // namespace plait::text
