// WordPiece: a word is cut from the left into the longest subwords that the vocabulary has.
#pragma once
#include <cstddef>
#include <string_view>
#include <vector>

#include "text/spec.h"

namespace plait::text {

class WordPiece {
 public:
  WordPiece(WordPieceSpec spec, const Vocabulary& vocabulary);  // The vocabulary must outlive it.

  // Appends the word's subwords or, if they cannot spell all of it, one unknown token.
  // `barred`, if given, marks by id the subwords that are not to be used.
  void encode(std::string_view word, const std::vector<bool>* barred,
              std::vector<TokenId>& out) const;

 private:
  bool try_encode(std::string_view word, const std::vector<bool>* barred,
                  std::vector<TokenId>& out) const;

  WordPieceSpec spec_;
  const Vocabulary& vocabulary_;
  std::size_t max_spelling_bytes_ = 0;
};

// Whether WordPiece's decoder, when it cleans up, leaves out the space before the token.
bool attaches_to_previous(std::string_view spelling);

}  // namespace plait::text
